import time

import torch
from torch import nn
from torch.utils.data import DataLoader, Dataset, Sampler

EPOCHS, STEPS, VAL_BATCHES, CLASSES = 3, 65, 6, 5
STEP_SECONDS, VAL_SECONDS = 0.1, 0.2


class Tiles(Dataset):
    def __init__(self, side):
        self.side = side

    def __getitem__(self, index):
        label = index % CLASSES
        colour = 2 * torch.randn(3)
        colour[label % 3] += 2 if label < 3 else -2
        return colour[:, None, None].expand(3, self.side, self.side), label


class Repeat(Sampler):
    def __iter__(self):
        while True:
            yield from range(1000)


class Stream:
    """A loader whose workers serve every epoch."""

    def __init__(self, side, batch_size, workers):
        self.loader = DataLoader(Tiles(side), batch_size, sampler=Repeat(), num_workers=workers, prefetch_factor=4)
        self.source = None

    def take(self, count, seconds):
        if self.source is None:
            self.source = iter(self.loader)
        for _ in range(count):
            ends = time.monotonic() + seconds
            yield next(self.source)
            time.sleep(max(0.0, ends - time.monotonic()))


def pooled(images):
    return images[:, :, ::16, ::16].mean((2, 3))


def main():
    model = nn.Sequential(nn.Linear(3, 64), nn.ReLU(), nn.Linear(64, CLASSES))
    optimizer = torch.optim.Adam(model.parameters(), lr=3e-3)
    training, validation = Stream(64, 16, 1), Stream(320, 16, 2)

    for epoch in range(1, EPOCHS + 1):
        for step, (images, labels) in enumerate(training.take(STEPS, STEP_SECONDS), 1):
            loss = nn.functional.cross_entropy(model(pooled(images)), labels)
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
            print(f"epoch {epoch}/{EPOCHS}  batch {step}/{STEPS}  cls_loss {loss.item():.4f}", flush=True)
        with torch.no_grad():
            hits = [(model(pooled(images)).argmax(1) == labels).float().mean().item()
                    for images, labels in validation.take(VAL_BATCHES, VAL_SECONDS)]
        print(f"epoch {epoch}/{EPOCHS}  top1 {sum(hits) / len(hits):.3f}", flush=True)


if __name__ == "__main__":
    main()
