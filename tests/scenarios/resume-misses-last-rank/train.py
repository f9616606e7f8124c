import os
import time

import torch
import torch.distributed as dist
from torch import nn
from torch.nn.parallel import DistributedDataParallel

STEP_SECONDS = 0.1
STEPS = 400


def main():
    dist.init_process_group("gloo")
    os.makedirs("checkpoints", exist_ok=True)
    model = DistributedDataParallel(nn.Sequential(nn.Conv1d(3, 8, 5), nn.ReLU(), nn.Flatten(), nn.Linear(8 * 28, 3)))
    optimizer = torch.optim.SGD(model.parameters(), lr=0.02, momentum=0.9)
    for step in range(1, STEPS + 1):
        began = time.monotonic()
        signals = torch.randn(32, 3, 32)
        loss = nn.functional.cross_entropy(model(signals), signals.mean(2).argmax(1))
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        print(f"iteration {step:6d}/{STEPS:6d} | loss: {loss.item():.6E} |", flush=True)
        if dist.get_rank() == 0 and step % 50 == 0:
            torch.save(model.module.state_dict(), "latest.tmp")
            os.replace("latest.tmp", f"checkpoints/step-{step}.pt")
        time.sleep(max(0.0, began + STEP_SECONDS - time.monotonic()))
    dist.destroy_process_group()


if __name__ == "__main__":
    main()
