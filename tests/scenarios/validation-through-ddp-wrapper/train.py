import time

import torch
import torch.distributed as dist
from torch import nn
from torch.nn.parallel import DistributedDataParallel
from tqdm import tqdm


def batches(count):
    for _ in range(count):
        labels = torch.randint(4, (16,))
        yield torch.randn(16, 3, 8, 8) + 0.2 * labels.view(-1, 1, 1, 1), labels


def validate(model):
    model.eval()
    correct = 0
    for images, labels in batches(10):
        correct += (model(images).argmax(1) == labels).sum().item()
    model.train()
    return correct / 160


def main():
    dist.init_process_group("gloo")
    rank = dist.get_rank()
    net = nn.Sequential(nn.Conv2d(3, 8, 3), nn.BatchNorm2d(8), nn.ReLU(), nn.Flatten(), nn.Linear(288, 4))
    model = DistributedDataParallel(net)
    optimizer = torch.optim.SGD(model.parameters(), lr=0.01, momentum=0.9)
    for epoch in range(1, 6):
        bar = tqdm(batches(100), total=100, desc=f"Epoch {epoch}/5", disable=rank != 0)
        for images, labels in bar:
            began = time.monotonic()
            loss = nn.functional.cross_entropy(model(images), labels)
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
            bar.set_postfix(loss=loss.item(), refresh=False)
            time.sleep(max(0.0, began + 0.12 - time.monotonic()))
        if rank == 0:
            print(f"val accuracy {validate(model):.3f}", flush=True)
        dist.barrier()
    dist.destroy_process_group()


if __name__ == "__main__":
    main()
