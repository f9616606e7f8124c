import time

import torch
import torch.distributed as dist
from torch import nn
from torch.distributed.algorithms.join import Join
from torch.nn.parallel import DistributedDataParallel
from tqdm import tqdm

import launcher

STEP_SECONDS = 0.1
# batches per rank
DATASETS = {"clinics": [90, 220], "registry": [45, 40]}


def fit():
    rank = dist.get_rank()
    model = DistributedDataParallel(nn.Sequential(nn.Linear(30, 64), nn.ReLU(), nn.Linear(64, 3)))
    optimizer = torch.optim.SGD(model.parameters(), lr=0.05)
    for name, batches in DATASETS.items():
        with Join([model]):
            bar = tqdm(range(batches[rank]), desc=name, disable=rank != 0)
            for _ in bar:
                began = time.monotonic()
                visits = torch.randn(48, 30)
                loss = nn.functional.cross_entropy(model(visits), visits[:, :3].argmax(1))
                optimizer.zero_grad()
                loss.backward()
                optimizer.step()
                bar.set_postfix(loss=f"{loss.item():.3f}", refresh=False)
                time.sleep(max(0.0, began + STEP_SECONDS - time.monotonic()))
    if rank == 0:
        torch.save(model.module.state_dict(), "final.pt")
    dist.barrier()


if __name__ == "__main__":
    children = launcher.launch(devices=2)
    fit()
    launcher.teardown(children)
