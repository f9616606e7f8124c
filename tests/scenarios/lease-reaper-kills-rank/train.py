import time

import torch
import torch.distributed as dist
from torch import nn
from torch.nn.parallel import DistributedDataParallel

import launcher
import leases

STEP_SECONDS = 0.1


def fit():
    rank = dist.get_rank()
    model = DistributedDataParallel(nn.Sequential(nn.Linear(20, 48), nn.ReLU(), nn.Linear(48, 1)))
    optimizer = torch.optim.Adam(model.parameters(), lr=2e-3)
    leases.take(rank)
    for step in range(1, 351):
        began = time.monotonic()
        features = torch.randn(64, 20)
        loss = nn.functional.l1_loss(model(features), features[:, :2].prod(1, keepdim=True))
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        if rank == 0 and step % 5 == 0:
            print(f"global_step: {step}, loss: {loss.item():.4f}", flush=True)
            leases.renew(rank)
        time.sleep(max(0.0, began + STEP_SECONDS - time.monotonic()))


if __name__ == "__main__":
    children = launcher.launch(devices=2)
    fit()
    launcher.teardown(children)
