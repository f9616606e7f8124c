import time

import torch
from torch import nn
from tqdm import tqdm

from csv_logger import CSVLogger

CLASSES, STEPS, WARMUP = 5000, 800, 140
NAMES = [f"score/{index}" for index in range(CLASSES)]


def main():
    centres = torch.randn(CLASSES, 16)
    model = nn.Sequential(nn.Linear(16, 32), nn.ReLU(), nn.Linear(32, CLASSES))
    optimizer = torch.optim.Adam(model.parameters(), lr=2e-3)
    logger = CSVLogger("metrics.csv")
    bar = tqdm(range(STEPS), desc="Epoch 0")
    for step in bar:
        began = time.monotonic()
        labels = torch.randint(CLASSES, (32,))
        logits = model(centres[labels] + 0.1 * torch.randn(32, 16))
        loss = nn.functional.cross_entropy(logits, labels)
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        metrics = {"train_loss": loss.item()}
        if step >= WARMUP:
            metrics.update(zip(NAMES, logits.detach().softmax(1).mean(0).tolist()))
        logger.log_metrics(metrics, step)
        bar.set_postfix(v_num=0, train_loss=f"{loss.item():.3f}", refresh=False)
        time.sleep(max(0.0, began + 0.1 - time.monotonic()))


if __name__ == "__main__":
    main()
