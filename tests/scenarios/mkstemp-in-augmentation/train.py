import time

import torch
from torch import nn
from torch.utils.data import DataLoader
from tqdm import tqdm

from data import Calls

STEP_SECONDS = 0.1


def main():
    model = nn.Linear(512, 5)
    optimizer = torch.optim.SGD(model.parameters(), lr=0.05)
    bar = tqdm(DataLoader(Calls(), batch_size=8, shuffle=True, num_workers=2), ncols=80)
    for samples, speakers in bar:
        step_ends = time.monotonic() + STEP_SECONDS
        loss = nn.functional.cross_entropy(model(samples), speakers)
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        bar.set_description(f"loss {loss.item():.3f}", refresh=False)
        time.sleep(max(0.0, step_ends - time.monotonic()))


if __name__ == "__main__":
    main()
