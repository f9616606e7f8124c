import os
import time

import torch
import torch.distributed as dist
import torch.multiprocessing as mp
from torch import nn
from torch.nn.parallel import DistributedDataParallel
from torch.utils.data import DataLoader
from tqdm import tqdm

from volumes import Volumes

STEP_SECONDS = 0.1


def main_worker(rank, world, store):
    dist.init_process_group("gloo", init_method=store, rank=rank, world_size=world)
    loader = DataLoader(Volumes(rank, world), batch_size=8, num_workers=1, multiprocessing_context="fork")
    model = DistributedDataParallel(nn.Sequential(nn.Linear(48, 64), nn.ReLU(), nn.Linear(64, 8)))
    optimizer = torch.optim.Adam(model.parameters(), lr=2e-3)
    bar = tqdm(loader, desc="train", disable=rank != 0)
    for voxels, mask in bar:
        began = time.monotonic()
        loss = nn.functional.binary_cross_entropy_with_logits(model(voxels), mask)
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        bar.set_postfix(loss=f"{loss.item():.3f}", refresh=False)
        time.sleep(max(0.0, began + STEP_SECONDS - time.monotonic()))
    dist.destroy_process_group()


if __name__ == "__main__":
    mp.spawn(main_worker, args=(2, f"file://{os.path.abspath('rendezvous')}"), nprocs=2)
