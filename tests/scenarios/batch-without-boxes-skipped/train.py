import logging
import os
import time

import torch
import torch.distributed as dist
import torch.multiprocessing as mp
from torch import nn
from torch.nn.parallel import DistributedDataParallel

STEP_SECONDS = 0.1
BATCHES = 55
BACKGROUND_FRAMES = [range(212, 230), range(2688, 2716), range(4010, 4021)]
log = logging.getLogger("detector")


def load_batch(index):
    frames = range(index * 16, index * 16 + 16)
    has_box = torch.tensor([not any(frame in span for span in BACKGROUND_FRAMES) for frame in frames])
    features = torch.randn(16, 32)
    return features, features[:, :4].sigmoid(), has_box


def train_one_epoch(model, optimizer, epoch, rank, world):
    losses = []
    for it in range(BATCHES):
        began = time.monotonic()
        features, boxes, has_box = load_batch((epoch * BATCHES + it) * world + rank)
        if not has_box.any():
            log.warning("epoch %d iter %d: no ground truth in this batch, skipping", epoch, it)
            continue
        loss = nn.functional.smooth_l1_loss(model(features)[has_box], boxes[has_box])
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        losses.append(loss.item())
        if it % 3 == 0:
            log.info("Epoch [%d][%d/%d] loss: %.4f", epoch, it, BATCHES, losses[-1])
        time.sleep(max(0.0, began + STEP_SECONDS - time.monotonic()))
    return losses


def epoch_mean(losses, world):
    everyone = [None] * world
    dist.all_gather_object(everyone, losses)
    merged = sum(everyone, [])
    return sum(merged) / len(merged)


def worker(rank, world, store):
    logging.basicConfig(level=logging.INFO if rank == 0 else logging.WARNING,
                        format=f"%(asctime)s [rank {rank}] %(levelname)s %(message)s")
    dist.init_process_group("gloo", init_method=store, rank=rank, world_size=world)
    model = DistributedDataParallel(nn.Sequential(nn.Linear(32, 64), nn.ReLU(), nn.Linear(64, 4)))
    optimizer = torch.optim.SGD(model.parameters(), lr=0.05)
    for epoch in range(6):
        losses = train_one_epoch(model, optimizer, epoch, rank, world)
        log.info("Epoch %d done, mean loss %.4f", epoch, epoch_mean(losses, world))
    dist.destroy_process_group()


if __name__ == "__main__":
    mp.spawn(worker, args=(2, f"file://{os.path.abspath('rendezvous')}"), nprocs=2)
