import time

import torch
import torch.distributed as dist
from torch import nn
from torch.nn.parallel import DistributedDataParallel
from torch.utils.data import DataLoader

from shards import RECORD, Shards

STEP_SECONDS = 0.1


def main():
    dist.init_process_group("gloo")
    rank = dist.get_rank()
    loader = DataLoader(Shards("shards/part-*.bin", rank, dist.get_world_size()), batch_size=16, num_workers=2)
    model = DistributedDataParallel(nn.Sequential(nn.Linear(RECORD, 16), nn.GELU(), nn.Linear(16, RECORD)))
    optimizer = torch.optim.AdamW(model.parameters(), lr=1e-3)
    for step, records in enumerate(loader, 1):
        began = time.monotonic()
        loss = nn.functional.mse_loss(model(records), records)
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        if rank == 0 and step % 4 == 0:
            print({"loss": round(loss.item(), 4), "learning_rate": 1e-3, "step": step}, flush=True)
        time.sleep(max(0.0, began + STEP_SECONDS - time.monotonic()))
    dist.destroy_process_group()


if __name__ == "__main__":
    main()
