import itertools
import time

import torch
from torch import nn
from torch.utils.data import DataLoader, Dataset

STEPS, BURN_IN = 560, 120


class Photos(Dataset):
    def __init__(self, count):
        self.count = count

    def __len__(self):
        return self.count

    def __getitem__(self, index):
        label = index % 3
        image = torch.rand(3, 128, 128)
        image[label] += 0.05
        return image, label


def main():
    model = nn.Sequential(nn.AvgPool2d(16), nn.Flatten(), nn.Linear(192, 3))
    optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
    labelled = itertools.cycle(DataLoader(Photos(24), batch_size=8, shuffle=True))
    unlabelled = itertools.cycle(DataLoader(Photos(100_000), batch_size=8, shuffle=True))
    with open("train.log", "w", buffering=1) as log:
        for step in range(1, STEPS + 1):
            began = time.monotonic()
            images, labels = next(labelled)
            loss = nn.functional.cross_entropy(model(images), labels)
            if step > BURN_IN:
                views, _ = next(unlabelled)
                loss = loss + 0.1 * nn.functional.mse_loss(model(views.flip(3)), model(views).detach())
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
            log.write(f"{time.strftime('%H:%M:%S')} iter {step}/{STEPS} loss {loss.item():.4f}\n")
            time.sleep(max(0.0, began + 0.1 - time.monotonic()))


if __name__ == "__main__":
    main()
