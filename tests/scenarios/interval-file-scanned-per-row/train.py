import time

import torch
from torch import nn
from torch.utils.data import DataLoader

import intervals


def main():
    intervals.prepare()
    loader = DataLoader(intervals.Intervals(), batch_size=16, num_workers=1)
    model = nn.Sequential(nn.Conv1d(4, 8, 5), nn.ReLU(), nn.Flatten(), nn.Linear(480, 1))
    optimizer = torch.optim.Adam(model.parameters(), lr=1e-3)
    for step, (sequences, bound) in enumerate(loader, 1):
        began = time.monotonic()
        loss = nn.functional.binary_cross_entropy_with_logits(model(sequences).squeeze(1), bound)
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        time.sleep(max(0.0, began + 0.1 - time.monotonic()))
        print(f"Train: [{step:4d}/{len(loader)}]  Loss {loss.item():.4f}", flush=True)


if __name__ == "__main__":
    main()
