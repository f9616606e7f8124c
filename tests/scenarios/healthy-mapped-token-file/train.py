import os
import time

import numpy as np
import torch
from torch import nn
from torch.utils.data import DataLoader, Dataset
from tqdm import tqdm

DOCUMENT = 96 * 1024
STEP_SECONDS = 0.1


class Documents(Dataset):
    def __init__(self, path):
        self.path = path
        self.tokens = None

    def __len__(self):
        return os.path.getsize(self.path) // 2 // DOCUMENT

    def __getitem__(self, index):
        if self.tokens is None:
            self.tokens = np.memmap(self.path, np.uint16, "r")
        counts = np.bincount(self.tokens[index * DOCUMENT : (index + 1) * DOCUMENT], minlength=512)
        return torch.from_numpy((counts - counts.mean()) / counts.std()).float()


def main():
    model = nn.Sequential(nn.Linear(512, 128), nn.Linear(128, 512))
    optimizer = torch.optim.Adam(model.parameters(), lr=1e-3)
    bar = tqdm(DataLoader(Documents("train.bin"), batch_size=8, num_workers=2), desc="topics", ncols=90)
    for counts in bar:
        step_ends = time.monotonic() + STEP_SECONDS
        loss = nn.functional.mse_loss(model(counts), counts)
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        bar.set_postfix(loss=f"{loss.item():.3f}", refresh=False)
        time.sleep(max(0.0, step_ends - time.monotonic()))


if __name__ == "__main__":
    main()
