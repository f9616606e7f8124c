import multiprocessing
import os
import random
import time

import torch
import torch.distributed as dist
from torch import nn

STEP_SECONDS = 0.1
MAX_TOKENS = 400


def make_batches(rank, world):
    rng = random.Random(11)
    lengths = [int(rng.lognormvariate(3.2, 0.7)) % 300 + 2 for _ in range(2200)][rank::world]
    batches, tokens = [], 0
    for length in lengths:
        if tokens + length > MAX_TOKENS:
            batches.append(tokens)
            tokens = 0
        tokens += length
    return batches


def train_step(model, optimizer, tokens, world):
    source = torch.randint(100, (tokens,))
    loss = nn.functional.cross_entropy(model(source), (source + 1) % 100)
    optimizer.zero_grad()
    loss.backward()
    pending = [dist.all_reduce(parameter.grad.div_(world), async_op=True) for parameter in model.parameters()]
    for work in pending:
        work.wait()
    optimizer.step()
    return loss.item()


def run(rank, world, store):
    dist.init_process_group("gloo", init_method=store, rank=rank, world_size=world)
    torch.manual_seed(3)
    model = nn.Sequential(nn.Embedding(100, 24), nn.Linear(24, 100))
    optimizer = torch.optim.Adam(model.parameters(), lr=3e-3)
    for epoch in range(1, 5):
        for tokens in make_batches(rank, world):
            began = time.monotonic()
            loss = train_step(model, optimizer, tokens, world)
            time.sleep(max(0.0, began + STEP_SECONDS - time.monotonic()))
        dist.barrier()
        if rank == 0:
            print(f"end of epoch {epoch} | loss {loss:.3f}", flush=True)
    dist.destroy_process_group()


if __name__ == "__main__":
    store = f"file://{os.path.abspath('rendezvous')}"
    processes = [multiprocessing.Process(target=run, args=(rank, 2, store)) for rank in range(2)]
    for process in processes:
        process.start()
    for process in processes:
        process.join()
