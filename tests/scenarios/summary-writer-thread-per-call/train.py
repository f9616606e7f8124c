import logging
import time

import torch
from torch import nn

import summary

STEPS, WARMUP = 560, 120


def main():
    logging.basicConfig(level=logging.INFO)
    model = nn.Sequential(nn.Linear(40, 12), nn.Tanh(), nn.Linear(12, 40))
    optimizer = torch.optim.RMSprop(model.parameters(), lr=1e-3)
    for step in range(1, STEPS + 1):
        began = time.monotonic()
        x = torch.randn(32, 40)
        loss = nn.functional.mse_loss(model(x), x)
        optimizer.zero_grad()
        loss.backward()
        norm = nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        optimizer.step()
        if step > WARMUP:
            summary.record("grad_norm", norm.item(), step)
        if step % 5 == 0:
            logging.info("global step %d: loss = %.4f", step, loss.item())
        time.sleep(max(0.0, began + 0.1 - time.monotonic()))


if __name__ == "__main__":
    main()
