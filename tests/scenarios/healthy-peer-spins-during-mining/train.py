import time

import hostccl
import torch
import torch.distributed as dist
from torch import nn
from tqdm import trange

from parallel import average_gradients

STEP_SECONDS = 0.1
EPOCHS, STEPS = 2, 85
PASSAGES, BLOCK = 3840, 32


@torch.no_grad()
def mine_negatives(encoder, passages):
    index, found = encoder(passages), []
    for start in trange(0, PASSAGES, BLOCK, desc="Mining"):
        began = time.monotonic()
        found.append(torch.cdist(index[start:start + BLOCK], index).topk(2, largest=False).indices[:, 1])
        time.sleep(max(0.0, began + STEP_SECONDS - time.monotonic()))
    return torch.cat(found)


def main():
    dist.init_process_group("gloo")
    comm = hostccl.Communicator()
    torch.manual_seed(0)
    passages, negatives = torch.randn(PASSAGES, 32), torch.randperm(PASSAGES)
    encoder = nn.Sequential(nn.Linear(32, 64), nn.ReLU(), nn.Linear(64, 16))
    torch.manual_seed(comm.rank + 1)
    optimizer = torch.optim.Adam(encoder.parameters(), lr=1e-4)
    for epoch in range(EPOCHS):
        if epoch > 0:
            if comm.rank == 0:
                torch.save(mine_negatives(encoder, passages), "negatives.pt")
            comm.barrier()
            negatives = torch.load("negatives.pt")
        for step in range(1, STEPS + 1):
            began = time.monotonic()
            ids = torch.randint(PASSAGES, (64,))
            queries = passages[ids] + 0.5 * torch.randn(64, 32)
            loss = nn.functional.triplet_margin_loss(encoder(queries), encoder(passages[ids]), encoder(passages[negatives[ids]]))
            optimizer.zero_grad()
            loss.backward()
            average_gradients(encoder, comm)
            optimizer.step()
            if comm.rank == 0 and step % 5 == 0:
                print(f"Epoch: {epoch}: Step: {step}/{STEPS}, loss={loss.item():.4f}", flush=True)
            time.sleep(max(0.0, began + STEP_SECONDS - time.monotonic()))
    dist.barrier()
    dist.destroy_process_group()


if __name__ == "__main__":
    main()
