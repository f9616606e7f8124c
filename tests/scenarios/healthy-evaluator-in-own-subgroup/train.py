import logging
import multiprocessing
import os
import time

import torch
import torch.distributed as dist
from torch import nn
from torch.nn.parallel import DistributedDataParallel
from torch.nn.utils import parameters_to_vector, vector_to_parameters

STEP_SECONDS = 0.1
ROUNDS, STEPS = 2, 130
TRAINERS, EVALUATOR = [0, 1], 2


def draw():
    inputs = torch.randn(96, 28)
    return inputs, inputs[:, :6].argmax(1)


def train(net, rank, trainers, handover):
    model = DistributedDataParallel(net, process_group=trainers)
    optimizer = torch.optim.SGD(model.parameters(), lr=0.05)
    for step in range(1, ROUNDS * STEPS + 1):
        began = time.monotonic()
        inputs, labels = draw()
        loss = nn.functional.cross_entropy(model(inputs), labels)
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        if rank == 0 and step % 10 == 0:
            logging.info("step %d loss %.4f", step, loss.item())
        if rank == 0 and step % STEPS == 0:
            dist.broadcast(parameters_to_vector(net.parameters()).detach(), 0, group=handover)
        time.sleep(max(0.0, began + STEP_SECONDS - time.monotonic()))


@torch.no_grad()
def score(net, handover, batches=20):
    for _ in range(ROUNDS):
        weights = parameters_to_vector(net.parameters())
        dist.broadcast(weights, 0, group=handover)
        vector_to_parameters(weights, net.parameters())
        correct = 0.0
        for _ in range(batches):
            began = time.monotonic()
            inputs, labels = draw()
            correct += (net(inputs).argmax(1) == labels).float().mean().item()
            time.sleep(max(0.0, began + STEP_SECONDS - time.monotonic()))
        logging.info("accuracy %.3f", correct / batches)


def run(rank, store):
    logging.basicConfig(level=logging.INFO, format="%(asctime)s %(processName)s %(message)s")
    dist.init_process_group("gloo", init_method=store, rank=rank, world_size=3)
    torch.manual_seed(rank)
    trainers, handover = dist.new_group(TRAINERS), dist.new_group([0, EVALUATOR])
    net = nn.Sequential(nn.Linear(28, 64), nn.ReLU(), nn.Linear(64, 6))
    if rank == EVALUATOR:
        score(net, handover)
    else:
        train(net, rank, trainers, handover)
    dist.barrier()
    dist.destroy_process_group()


if __name__ == "__main__":
    store = f"file://{os.path.abspath('rendezvous')}"
    processes = [multiprocessing.Process(target=run, args=(rank, store)) for rank in range(3)]
    for process in processes:
        process.start()
    for process in processes:
        process.join()
    raise SystemExit(any(process.exitcode for process in processes))
