import logging
import time

import torch
from torch import nn

import tracker

EPOCHS, BATCHES = 3, 40


def main():
    logging.basicConfig(level=logging.INFO, format="%(asctime)s - %(levelname)s - %(message)s")
    run = tracker.Run("artifacts")
    model = nn.Sequential(nn.Linear(96, 256), nn.SiLU(), nn.Linear(256, 96))
    optimizer = torch.optim.Adam(model.parameters(), lr=1e-3)
    for epoch in range(1, EPOCHS + 1):
        for batch in range(1, BATCHES + 1):
            began = time.monotonic()
            field = torch.randn(16, 96)
            loss = nn.functional.mse_loss(model(field), field.roll(1, 1))
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
            logging.info("Epoch %d batch %d/%d: batch_loss %.4f", epoch, batch, BATCHES, loss.item())
            time.sleep(max(0.0, began + 0.1 - time.monotonic()))
        torch.save(model.state_dict(), "latest.pt")
        run.save("latest.pt")
    logging.info("Training finished")


if __name__ == "__main__":
    main()
