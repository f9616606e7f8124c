import time

import torch
from torch import nn
from tqdm import tqdm

EPOCHS, BATCHES, FROZEN_EPOCHS = 8, 60, 2


def main():
    backbone = nn.Sequential(nn.Linear(32, 64), nn.ReLU(), nn.Linear(64, 64), nn.ReLU()).half().requires_grad_(False)
    head = nn.Linear(64, 4)
    optimizer = torch.optim.Adam([*backbone.parameters(), *head.parameters()], lr=3e-3)
    bar = tqdm(total=EPOCHS * BATCHES)
    for epoch in range(EPOCHS):
        backbone.requires_grad_(epoch >= FROZEN_EPOCHS)
        for batch in range(1, BATCHES + 1):
            began = time.monotonic()
            x = torch.randn(32, 32)
            loss = nn.functional.cross_entropy(head(backbone(x.half()).float()), x[:, :4].argmax(1))
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
            bar.update()
            if batch % 10 == 0:
                logs = {"loss": round(loss.item(), 4), "learning_rate": 3e-3, "epoch": round(epoch + batch / BATCHES, 2)}
                bar.write(str(logs))
            time.sleep(max(0.0, began + 0.1 - time.monotonic()))


if __name__ == "__main__":
    main()
