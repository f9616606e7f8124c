import json
import time

import torch
import torch.distributed as dist
from torch import nn
from torch.nn.parallel import DistributedDataParallel

STEP_SECONDS = 0.1
CATALOGUE_BATCHES = [10, 70, 140]


def train(rank):
    model = DistributedDataParallel(nn.Sequential(nn.Linear(36, 64), nn.ReLU(), nn.Linear(64, 8)))
    optimizer = torch.optim.Adam(model.parameters(), lr=1e-3)
    for step in range(1, 111):
        began = time.monotonic()
        anchors = torch.randn(32, 36)
        left, right = model(torch.cat([anchors, anchors + 0.3 * torch.randn_like(anchors)])).chunk(2)
        loss = nn.functional.cross_entropy(left @ right.T, torch.arange(32))
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        if rank == 0 and step % 5 == 0:
            print(json.dumps({"step": step, "loss": round(loss.item(), 4)}), flush=True)
        time.sleep(max(0.0, began + STEP_SECONDS - time.monotonic()))
    return model.module.eval()


@torch.no_grad()
def embed_catalogue(encoder, rank):
    with open(f"embeddings-{rank:02d}.f32", "wb") as file:
        for _ in range(CATALOGUE_BATCHES[rank]):
            began = time.monotonic()
            file.write(encoder(torch.randn(512, 36)).numpy().tobytes())
            time.sleep(max(0.0, began + STEP_SECONDS - time.monotonic()))


def main():
    dist.init_process_group("gloo")
    rank = dist.get_rank()
    encoder = train(rank)
    dist.barrier()
    dist.destroy_process_group()
    embed_catalogue(encoder, rank)
    if rank == 0:
        print("Done.", flush=True)


if __name__ == "__main__":
    main()
