import time
import warnings
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import torch
from torch import nn
from torch.utils.data import DataLoader, Dataset

BATCH, WORKERS, DECODERS, SIDE = 12, 8, 12, 24
STEP_SECONDS = 0.1
warnings.filterwarnings("ignore", message="This DataLoader will create")


class Scenes(Dataset):
    def __init__(self, steps, mosaic):
        self.steps, self.mosaic, self.pool = steps, mosaic, None

    def __len__(self):
        return self.steps * BATCH

    def decode(self, index):
        ends = time.monotonic() + 0.02
        rng = np.random.default_rng(index)
        image = 0.3 * rng.standard_normal((SIDE, SIDE), dtype=np.float32)
        if self.mosaic:
            image = np.roll(image, SIDE // 2, (0, 1))
        row, column = rng.integers(SIDE - 6, size=2)
        image[row:row + 6, column:column + 6] += 1
        time.sleep(max(0.0, ends - time.monotonic()))
        return torch.from_numpy(image), torch.tensor([row / SIDE, column / SIDE], dtype=torch.float32)

    def __getitems__(self, indices):
        self.pool = self.pool or ThreadPoolExecutor(DECODERS)
        return list(self.pool.map(self.decode, indices))


def collate(samples):
    images, boxes = zip(*samples)
    return torch.stack(images), list(boxes)


def fit(model, optimizer, batches):
    ends = time.monotonic() + STEP_SECONDS
    for images, boxes in batches:
        loss = nn.functional.l1_loss(model(images), torch.stack(boxes))
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        time.sleep(max(0.0, ends - time.monotonic()))
        ends = time.monotonic() + STEP_SECONDS


def main():
    model = nn.Sequential(nn.Flatten(), nn.Linear(SIDE * SIDE, 128), nn.ReLU(), nn.Linear(128, 2))
    optimizer = torch.optim.Adam(model.parameters(), lr=1e-3)
    warmup = Scenes(70, mosaic=False)
    fit(model, optimizer, DataLoader(warmup, BATCH, collate_fn=collate))
    warmup.pool.shutdown()
    for epochs, mosaic in ((2, True), (1, False)):
        loader = DataLoader(Scenes(55, mosaic), BATCH, shuffle=True, num_workers=WORKERS,
                            persistent_workers=True, collate_fn=collate)
        for _ in range(epochs):
            fit(model, optimizer, loader)
    torch.save(model.state_dict(), "last.pt")


if __name__ == "__main__":
    main()
