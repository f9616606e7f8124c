import logging
import time

import torch
import torch.distributed as dist
from torch import nn
from torch.nn.parallel import DistributedDataParallel

log = logging.getLogger("forecast")
STEPS, WINDOW = 500, 240


class Forecaster(nn.Module):
    def __init__(self):
        super().__init__()
        self.cell = nn.GRUCell(4, 16)
        self.head = nn.Linear(16, 4)

    def forward(self, series):
        hidden = series.new_zeros(series.size(1), 16)
        for reading in series:
            hidden = self.cell(reading, hidden)
        return self.head(hidden)


def load_window(sample):
    series = torch.randn(WINDOW, 8, 4)
    if sample % 1500 == 141:
        series[17, 3, 0] = -9999.0
    return series


def sanitize(series):
    if series.abs().max() > 1e3:
        torch.autograd.set_detect_anomaly(True)
    return series.clamp(-10, 10)


def main():
    dist.init_process_group("gloo")
    rank, world = dist.get_rank(), dist.get_world_size()
    logging.basicConfig(level=logging.INFO if rank == 0 else logging.WARNING, format="[%(asctime)s] %(message)s")
    model = DistributedDataParallel(Forecaster())
    optimizer = torch.optim.Adam(model.parameters(), lr=1e-3)
    for step in range(STEPS):
        began = time.monotonic()
        series = sanitize(load_window(step * world + rank))
        loss = nn.functional.mse_loss(model(series), series[-3:].mean(0))
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        log.info("iteration %d/%d | mse loss: %.4f", step + 1, STEPS, loss.item())
        time.sleep(max(0.0, began + 0.2 - time.monotonic()))
    dist.destroy_process_group()


if __name__ == "__main__":
    main()
