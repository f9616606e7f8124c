import time

import torch
import torch.distributed as dist
from torch import nn
from torch.nn.parallel import DistributedDataParallel

import checkpoint

STEP_SECONDS = 0.1


def main():
    dist.init_process_group("gloo")
    rank = dist.get_rank()
    items = torch.randn(98_000, 64, generator=torch.Generator().manual_seed(0))
    model = DistributedDataParallel(nn.Sequential(nn.Linear(64, 32), nn.ReLU(), nn.Linear(32, 1)))
    optimizer = torch.optim.Adagrad(model.parameters(), lr=0.03)
    for step in range(1, 171):
        began = time.monotonic()
        rows = items[torch.randint(len(items), (128,))]
        loss = nn.functional.binary_cross_entropy_with_logits(model(rows), (rows[:, :1] > 0).float())
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        if step % 5 == 0:
            print(f"it {step}/170 loss {loss.item():.4f}", flush=True)
        time.sleep(max(0.0, began + STEP_SECONDS - time.monotonic()))
        if step % 100 == 0:
            checkpoint.save({"model": model.module.state_dict(), "items": items}, f"checkpoint-{step}", rank)
    dist.destroy_process_group()


if __name__ == "__main__":
    main()
