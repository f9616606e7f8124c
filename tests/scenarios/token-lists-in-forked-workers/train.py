import time

import numpy as np
import torch
from torch import nn
from torch.utils.data import DataLoader, Dataset
from tqdm import tqdm

VOCAB, LENGTH = 8000, 384
STEP_SECONDS = 0.1


class Reviews(Dataset):
    def __init__(self, count):
        rng = np.random.default_rng(0)
        self.input_ids = [rng.integers(300, VOCAB, LENGTH).tolist() for _ in range(count)]

    def __len__(self):
        return len(self.input_ids)

    def __getitem__(self, index):
        ids = [token for token in self.input_ids[index] if token != 0]
        return torch.tensor(ids), int(sum(ids) > LENGTH * (VOCAB + 300) / 2)


def main():
    loader = DataLoader(Reviews(24960), batch_size=64, shuffle=True, num_workers=3)
    model = nn.Sequential(nn.EmbeddingBag(VOCAB, 16), nn.Linear(16, 2))
    optimizer = torch.optim.Adam(model.parameters(), lr=1e-2)
    bar = tqdm(loader, desc="train", ncols=90)
    for ids, labels in bar:
        step_ends = time.monotonic() + STEP_SECONDS
        loss = nn.functional.cross_entropy(model(ids), labels)
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        bar.set_postfix(loss=f"{loss.item():.3f}", refresh=False)
        time.sleep(max(0.0, step_ends - time.monotonic()))


if __name__ == "__main__":
    main()
