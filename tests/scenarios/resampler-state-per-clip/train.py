import logging
import time

import torch
from torch import nn
from torch.utils.data import DataLoader

from audio import Keywords

STEP_SECONDS = 0.1
log = logging.getLogger("kws")


def main():
    logging.basicConfig(level=logging.INFO, format="%(asctime)s %(levelname)s %(message)s")
    loader = DataLoader(Keywords(), batch_size=16, shuffle=True, num_workers=2, persistent_workers=True)
    model = nn.Sequential(nn.Linear(513, 64), nn.ReLU(), nn.Linear(64, 8))
    optimizer = torch.optim.Adam(model.parameters(), lr=3e-4)
    for epoch in range(1, 5):
        for i, (waves, words) in enumerate(loader, 1):
            step_ends = time.monotonic() + STEP_SECONDS
            loss = nn.functional.cross_entropy(model(torch.fft.rfft(waves).abs().log1p()), words)
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
            if i % 5 == 0:
                log.info("epoch %d batch %d/%d loss=%.4f", epoch, i, len(loader), loss.item())
            time.sleep(max(0.0, step_ends - time.monotonic()))


if __name__ == "__main__":
    main()
