import time

import torch
from torch import nn
from tqdm import trange

STEP_SECONDS = 0.1


def train_epoch(model, optimizer, epoch):
    residuals = []
    bar = trange(70, desc=f"Epoch {epoch}/5", ncols=90)
    for _ in bar:
        step_ends = time.monotonic() + STEP_SECONDS
        clean = torch.rand(4, 3, 256, 256)
        error = model(clean + 0.1 * torch.randn_like(clean)) - clean
        loss = error.pow(2).mean()
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        residuals.append(error.detach())
        bar.set_postfix(loss=f"{loss.item():.4f}", refresh=False)
        time.sleep(max(0.0, step_ends - time.monotonic()))
    return torch.cat([r.flatten()[::499].abs() for r in residuals]).quantile(0.99).item()


def main():
    model = nn.Conv2d(3, 3, 1)
    optimizer = torch.optim.Adam(model.parameters(), lr=5e-3)
    for epoch in range(1, 6):
        print(f"epoch {epoch}: 99th percentile residual {train_epoch(model, optimizer, epoch):.4f}", flush=True)


if __name__ == "__main__":
    main()
