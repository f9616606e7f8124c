import time

import torch
import torch.distributed as dist
from torch import nn

WIDTH, ROWS, MICROBATCHES = 32, 16, 4
STAGE_SECONDS = [0.005, 0.04, 0.005]
STEPS = 75


def receive(source):
    tensor = torch.empty(ROWS, WIDTH)
    dist.recv(tensor, source)
    return tensor


def microbatch(step, index):
    return torch.randn(ROWS, WIDTH, generator=torch.Generator().manual_seed(step * MICROBATCHES + index))


def forward_pass(stage, rank, last, step):
    saved = []
    for index in range(MICROBATCHES):
        inputs = microbatch(step, index) if rank == 0 else receive(rank - 1).requires_grad_()
        began = time.monotonic()
        outputs = stage(inputs)
        time.sleep(max(0.0, began + STAGE_SECONDS[rank] - time.monotonic()))
        if rank == last:
            outputs = nn.functional.mse_loss(outputs, microbatch(step, index).tanh()) / MICROBATCHES
        else:
            dist.send(outputs.detach(), rank + 1)
        saved.append((inputs, outputs))
    return saved


def backward_pass(saved, rank, last):
    for inputs, outputs in reversed(saved):
        gradient = None if rank == last else receive(rank + 1)
        began = time.monotonic()
        outputs.backward(gradient)
        time.sleep(max(0.0, began + STAGE_SECONDS[rank] - time.monotonic()))
        if rank > 0:
            dist.send(inputs.grad, rank - 1)


def main():
    dist.init_process_group("gloo")
    rank, last = dist.get_rank(), dist.get_world_size() - 1
    stage = nn.Sequential(nn.Linear(WIDTH, 64), nn.GELU(), nn.Linear(64, WIDTH))
    optimizer = torch.optim.Adam(stage.parameters(), lr=3e-3)
    for step in range(1, STEPS + 1):
        optimizer.zero_grad()
        saved = forward_pass(stage, rank, last, step)
        backward_pass(saved, rank, last)
        optimizer.step()
        if rank == last:
            print(f" iteration {step:5d}/{STEPS:5d} | lm loss: {sum(loss.item() for _, loss in saved):.4E} |", flush=True)
    dist.barrier()
    dist.destroy_process_group()


if __name__ == "__main__":
    main()
