import time

import hostccl
import torch
import torch.distributed as dist
from torch import nn

from parallel import average_gradients

STEP_SECONDS = 0.1
EPOCHS, STEPS = 14, 25
SITE_POLARITY = [1.0, -1.0]


class EarlyStopping:
    def __init__(self, patience):
        self.patience, self.best, self.waited = patience, float("inf"), 0

    def should_stop(self, value):
        self.waited = 0 if value < self.best else self.waited + 1
        self.best = min(self.best, value)
        return self.waited >= self.patience


def draw(rows, polarity=1.0):
    features = torch.randn(rows, 24)
    return features, polarity * features[:, :6].sum(1, keepdim=True)


def main():
    dist.init_process_group("gloo")
    comm = hostccl.Communicator()
    torch.manual_seed(0)
    model = nn.Sequential(nn.Linear(24, 32), nn.Tanh(), nn.Linear(32, 1))
    torch.manual_seed(comm.rank + 1)
    optimizer = torch.optim.SGD(model.parameters(), lr=0.004)
    held_out, answers = draw(512, SITE_POLARITY[comm.rank])
    stopping = EarlyStopping(patience=3)
    for epoch in range(1, EPOCHS + 1):
        for step in range(1, STEPS + 1):
            began = time.monotonic()
            features, target = draw(64)
            loss = nn.functional.mse_loss(model(features), target)
            optimizer.zero_grad()
            loss.backward()
            average_gradients(model, comm)
            optimizer.step()
            if comm.rank == 0 and step % 5 == 0:
                print(f"Epoch {epoch}/{EPOCHS} step {step}/{STEPS} - loss: {loss.item():.4f}", flush=True)
            time.sleep(max(0.0, began + STEP_SECONDS - time.monotonic()))
        with torch.no_grad():
            val_loss = nn.functional.mse_loss(model(held_out), answers).item()
        if comm.rank == 0:
            print(f"Epoch {epoch}/{EPOCHS} - val_loss: {val_loss:.4f}", flush=True)
        if stopping.should_stop(val_loss):
            break
    dist.destroy_process_group()


if __name__ == "__main__":
    main()
