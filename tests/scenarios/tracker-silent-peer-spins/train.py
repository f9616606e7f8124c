import time

import hostccl
import torch
import torch.distributed as dist
from torch import nn

import tracking
from parallel import average_gradients

STEP_SECONDS = 0.1


def main():
    dist.init_process_group("gloo")
    comm = hostccl.Communicator()
    run = tracking.Run("tracker.port") if comm.rank == 0 else None
    torch.manual_seed(0)
    model = nn.Sequential(nn.Linear(32, 64), nn.SiLU(), nn.Linear(64, 32))
    torch.manual_seed(comm.rank + 1)
    optimizer = torch.optim.AdamW(model.parameters(), lr=2e-3)
    for step in range(1, 401):
        began = time.monotonic()
        clean, noise = torch.rand(64, 32), torch.randn(64, 32)
        loss = nn.functional.mse_loss(model(clean + noise), noise)
        optimizer.zero_grad()
        loss.backward()
        average_gradients(model, comm)
        optimizer.step()
        if run and step % 5 == 0:
            print(f"(step={step:07d}) Train Loss: {loss.item():.4f}", flush=True)
            run.log_scalar("loss", loss.item(), step)
        if run and step % 100 == 0:
            torch.save(model.state_dict(), f"{step:07d}.pt")
            run.log_artifact(f"{step:07d}.pt")
        time.sleep(max(0.0, began + STEP_SECONDS - time.monotonic()))
    dist.destroy_process_group()


if __name__ == "__main__":
    main()
