import time

import torch
import torch.distributed as dist
from torch import nn
from torch.nn.parallel import DistributedDataParallel

import dedup

STEP_SECONDS = 0.1
STEPS, WARMUP = 500, 160


def main():
    dist.init_process_group("gloo")
    rank, world = dist.get_rank(), dist.get_world_size()
    blocks = [nn.Linear(96, 96), nn.GELU()]
    model = DistributedDataParallel(nn.Sequential(nn.Embedding(200, 96), *blocks, nn.Linear(96, 200)))
    optimizer = torch.optim.SGD(model.parameters(), momentum=0.9)
    for step in range(1, STEPS + 1):
        began = time.monotonic()
        optimizer.param_groups[0]["lr"] = lr = 0.1 * min(1.0, step / WARMUP)
        tokens = torch.randint(200, (128,))
        loss = nn.functional.cross_entropy(model(tokens), (tokens * 7 + 1) % 200)
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        if step == WARMUP and rank == world - 1:
            dedup.start_audit(200_000, "duplicates.txt")
        print(f"step {step} | loss {loss.item():.4f} | lr {lr:.2e}", flush=True)
        time.sleep(max(0.0, began + STEP_SECONDS - time.monotonic()))
    dist.destroy_process_group()


if __name__ == "__main__":
    main()
