import time

import torch
import torch.distributed as dist
from torch import nn

from quantizer import Quantizer

STEP_SECONDS = 0.1
# (seconds of audio, gain) for each recording; one playlist per rank
PLAYLISTS = [[(200, 1.0), (200, 0.8)], [(150, 0.9), (250, 1.0)], [(70, 1.0), (60, 0.0), (270, 1.0)]]


def frames(rank):
    for seconds, gain in PLAYLISTS[rank]:
        for _ in range(seconds):
            yield gain * torch.randn(256, 8)


def sync_gradients(model):
    for parameter in model.parameters():
        dist.all_reduce(parameter.grad)
        parameter.grad /= dist.get_world_size()


def main():
    dist.init_process_group("gloo")
    rank = dist.get_rank()
    torch.manual_seed(0)
    model = Quantizer(codes=16, width=8)
    torch.manual_seed(rank + 1)
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
    for update, vectors in enumerate(frames(rank), 1):
        began = time.monotonic()
        loss = nn.functional.mse_loss(model(vectors), vectors)
        optimizer.zero_grad()
        loss.backward()
        sync_gradients(model)
        optimizer.step()
        if update % 2 == 0:
            print(f"step={update} loss={loss.item():.4f}", flush=True)
        time.sleep(max(0.0, began + STEP_SECONDS - time.monotonic()))
    dist.destroy_process_group()


if __name__ == "__main__":
    main()
