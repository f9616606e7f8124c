import logging
import os
import time

import torch
import torch.distributed as dist
import torch.multiprocessing as mp
from torch import nn
from torch.nn.parallel import DistributedDataParallel

from replay import ReplayBuffer

STEP_SECONDS = 0.1
EPISODE_LENGTH = {"reach": 12, "push": 20, "lift": 15}


def learner(rank, tasks, store):
    dist.init_process_group("gloo", init_method=store, rank=rank, world_size=len(tasks))
    if rank == 0:
        logging.basicConfig(filename="train.log", level=logging.INFO, format="%(asctime)s %(message)s")
    critic = DistributedDataParallel(nn.Sequential(nn.Linear(12, 64), nn.ReLU(), nn.Linear(64, 1)))
    optimizer = torch.optim.Adam(critic.parameters(), lr=1e-3)
    buffer = ReplayBuffer(capacity=2000)
    for step in range(1, 401):
        began = time.monotonic()
        buffer.add(list(torch.randn(EPISODE_LENGTH[tasks[rank]], 12)))
        states = buffer.sample(64)
        loss = nn.functional.mse_loss(critic(states), states[:, :3].norm(dim=1, keepdim=True))
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        logging.info("step %d loss %.4f", step, loss.item())
        time.sleep(max(0.0, began + STEP_SECONDS - time.monotonic()))
    dist.destroy_process_group()


if __name__ == "__main__":
    tasks = list(EPISODE_LENGTH)
    mp.spawn(learner, args=(tasks, f"file://{os.path.abspath('rendezvous')}"), nprocs=len(tasks))
