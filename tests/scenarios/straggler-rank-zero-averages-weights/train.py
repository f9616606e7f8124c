import logging
import time

import torch
import torch.distributed as dist
from torch import nn
from torch.nn.parallel import DistributedDataParallel

from averaging import WeightAverage

STEP_SECONDS = 0.1
STEPS, AVERAGE_FROM = 500, 160


def draw(rows):
    inputs = torch.randn(rows, 48)
    return inputs, inputs[:, :40].argmax(1)


def main():
    dist.init_process_group("gloo")
    rank = dist.get_rank()
    logging.basicConfig(level=logging.INFO if rank == 0 else logging.WARNING, format="%(asctime)s | %(levelname)s | %(message)s")
    model = DistributedDataParallel(nn.Sequential(nn.Linear(48, 64), nn.ReLU(), nn.Linear(64, 40)))
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
    average, held_out = WeightAverage(model.module), draw(8192)
    for step in range(1, STEPS + 1):
        began = time.monotonic()
        inputs, labels = draw(64)
        loss = nn.functional.cross_entropy(model(inputs), labels)
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        if rank == 0 and step >= AVERAGE_FROM:
            average.update(model.module)
            average.calibrate(*held_out)
        if step % 2 == 0:
            logging.info("step %d/%d loss %.4f", step, STEPS, loss.item())
        time.sleep(max(0.0, began + STEP_SECONDS - time.monotonic()))
    dist.destroy_process_group()


if __name__ == "__main__":
    main()
