import os
import time

import torch
import torch.distributed as dist
import torch.multiprocessing as mp
from torch import nn
from torch.nn.parallel import DistributedDataParallel

STEP_SECONDS = 0.1
VOCAB = 50


@torch.no_grad()
def greedy_decode(model, tokens, length=12):
    for _ in range(length):
        tokens = model(tokens).argmax(1)
    return tokens


def exact_match(model, batches=130):
    hits = 0.0
    for _ in range(batches):
        began = time.monotonic()
        prompts = torch.randint(VOCAB, (256,))
        hits += (greedy_decode(model, prompts) == (prompts + 12) % VOCAB).float().mean().item()
        time.sleep(max(0.0, began + STEP_SECONDS - time.monotonic()))
    return hits / batches


def worker(rank, world, store):
    dist.init_process_group("gloo", init_method=store, rank=rank, world_size=world)
    model = DistributedDataParallel(nn.Sequential(nn.Embedding(VOCAB, 64), nn.Linear(64, VOCAB)))
    optimizer = torch.optim.Adam(model.parameters(), lr=1e-3)
    for step in range(1, 171):
        began = time.monotonic()
        tokens = torch.randint(VOCAB, (64,))
        loss = nn.functional.cross_entropy(model(tokens), (tokens + 1) % VOCAB)
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        if rank == 0 and step % 5 == 0:
            print(f"Step {step}: loss {loss.item():.4f}", flush=True)
        time.sleep(max(0.0, began + STEP_SECONDS - time.monotonic()))
        if step % 100 == 0:
            if rank == 0:
                print(f"dev exact match {exact_match(model.module):.3f}", flush=True)
            dist.barrier()
    dist.destroy_process_group()


if __name__ == "__main__":
    mp.spawn(worker, args=(2, f"file://{os.path.abspath('rendezvous')}"), nprocs=2)
