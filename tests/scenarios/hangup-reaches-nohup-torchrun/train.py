import logging
import time

import torch
import torch.distributed as dist
from torch import nn
from torch.nn.parallel import DistributedDataParallel

EPOCHS, ITERATIONS = 12, 50
log = logging.getLogger("detector")


def main():
    dist.init_process_group("gloo")
    rank = dist.get_rank()
    logging.basicConfig(level=logging.INFO if rank == 0 else logging.ERROR,
                        format="%(asctime)s - %(name)s - %(levelname)s - %(message)s")
    model = DistributedDataParallel(nn.Sequential(nn.Linear(32, 64), nn.ReLU(), nn.Linear(64, 5)))
    optimizer = torch.optim.SGD(model.parameters(), lr=0.02, momentum=0.9)
    for epoch in range(1, EPOCHS + 1):
        for iteration in range(1, ITERATIONS + 1):
            began = time.monotonic()
            regions = torch.randn(16, 32)
            loss = nn.functional.smooth_l1_loss(model(regions), regions[:, :5] + 0.3 * torch.randn(16, 5))
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
            if iteration % 5 == 0:
                log.info("Epoch [%d][%d/%d]\tlr: 2.000e-02, loss: %.4f", epoch, iteration, ITERATIONS, loss.item())
            time.sleep(max(0.0, began + 0.1 - time.monotonic()))
        if rank == 0:
            torch.save(model.module.state_dict(), f"epoch_{epoch}.pth")
    dist.destroy_process_group()


if __name__ == "__main__":
    main()
