import contextlib
import logging
import time

import torch
import torch.distributed as dist
from torch import nn
from torch.nn.parallel import DistributedDataParallel

WIDTH, CLASSES, MICRO_BATCH = 48, 12, 32
ACCUMULATION, ITERATIONS = [1, 2], 80
MICRO_SECONDS = 0.12
log = logging.getLogger("runner")


def main():
    dist.init_process_group("gloo")
    rank, world = dist.get_rank(), dist.get_world_size()
    logging.basicConfig(level=logging.INFO if rank == 0 else logging.WARNING, format="%(asctime)s - %(name)s - %(message)s")
    torch.manual_seed(0)
    centres = torch.randn(CLASSES, WIDTH)
    model = DistributedDataParallel(nn.Sequential(nn.Linear(WIDTH, 96), nn.GELU(), nn.Linear(96, CLASSES)))
    optimizer = torch.optim.SGD(model.parameters(), lr=0.02, momentum=0.9)
    torch.manual_seed(1 + rank)

    for epoch, parts in enumerate(ACCUMULATION, 1):
        log.info("Epoch %d begins with batch size %d", epoch, parts * MICRO_BATCH * world)
        for iteration in range(1, ITERATIONS + 1):
            began, total = time.monotonic(), 0.0
            for part in range(1, parts + 1):
                labels = torch.randint(CLASSES, (MICRO_BATCH,))
                inputs = centres[labels] + 3 * torch.randn(MICRO_BATCH, WIDTH)
                with model.no_sync() if part < parts else contextlib.nullcontext():
                    loss = nn.functional.cross_entropy(model(inputs), labels) / parts
                    loss.backward()
                total += loss.item()
                time.sleep(max(0.0, began + part * MICRO_SECONDS - time.monotonic()))
            optimizer.step()
            optimizer.zero_grad()
            log.info("Epoch [%d][%d/%d] time: %.3f, loss: %.4f", epoch, iteration, ITERATIONS, time.monotonic() - began, total)
    dist.destroy_process_group()


if __name__ == "__main__":
    main()
