import os
import time

import torch
import torch.distributed as dist
from torch import nn
from torch.distributed.elastic.multiprocessing.errors import record
from torch.nn.parallel import DistributedDataParallel

from records import load_block

STEP_SECONDS = 0.1
EPOCHS, STEPS = 4, 50
SNAPSHOT = "snapshot.pt"


def join_group():
    store, rank, world = next(dist.rendezvous("env://"))
    attempt = os.environ["TORCHELASTIC_RESTART_COUNT"]
    dist.init_process_group("gloo", store=dist.PrefixStore(f"attempt{attempt}", store), rank=rank, world_size=world)
    return rank, world


@record
def main():
    rank, world = join_group()
    net = nn.Sequential(nn.Linear(16, 32), nn.ReLU(), nn.Linear(32, 2))
    first_epoch = 0
    if os.path.exists(SNAPSHOT):
        snapshot = torch.load(SNAPSHOT)
        net.load_state_dict(snapshot["model"])
        first_epoch = snapshot["epoch"] + 1
        print(f"[rank {rank}] resuming from snapshot at epoch {first_epoch}", flush=True)
    model = DistributedDataParallel(net)
    optimizer = torch.optim.SGD(model.parameters(), lr=0.05)
    for epoch in range(first_epoch, EPOCHS):
        for step in range(STEPS):
            began = time.monotonic()
            rows, labels = load_block((epoch * STEPS + step) * world + rank)
            loss = nn.functional.cross_entropy(model(rows), labels)
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
            if rank == 0 and step % 5 == 0:
                print(f"Epoch {epoch} | Step {step}/{STEPS} | Loss {loss.item():.4f}", flush=True)
            if rank == 0 and step % 20 == 0:
                torch.save({"model": net.state_dict(), "epoch": epoch}, SNAPSHOT)
            time.sleep(max(0.0, began + STEP_SECONDS - time.monotonic()))
    dist.destroy_process_group()


if __name__ == "__main__":
    main()
