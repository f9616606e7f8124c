import time

import torch
from torch import nn
from torch.utils.data import DataLoader
from tqdm import tqdm

from clips import Clips


def main():
    loader = DataLoader(Clips(960, with_audio=False) + Clips(3520, with_audio=True), batch_size=8, num_workers=2)
    model = nn.Sequential(nn.Linear(256, 64), nn.ReLU(), nn.Linear(64, 6))
    optimizer = torch.optim.Adam(model.parameters(), lr=1e-3)
    bar = tqdm(loader, unit="batch")
    for features, actions in bar:
        began = time.monotonic()
        loss = nn.functional.cross_entropy(model(features), actions)
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        bar.set_description(f"loss {loss.item():.3f}", refresh=False)
        time.sleep(max(0.0, began + 0.1 - time.monotonic()))


if __name__ == "__main__":
    main()
