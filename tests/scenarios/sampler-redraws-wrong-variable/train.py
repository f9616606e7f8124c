import random
import time

import torch
from torch import nn

from sampler import BatchSampler

ITEMS, USERS, BATCH = 500, 6400, 32


def load_histories():
    lengths = [max(1, 22 - user // 200) for user in range(USERS)]
    return [[random.randrange(1, ITEMS) for _ in range(length)] for length in lengths]


def main():
    histories = load_histories()
    print(f"average sequence length: {sum(map(len, histories)) / USERS:.2f}", flush=True)
    sampler = BatchSampler(histories, BATCH, maxlen=16)
    model = nn.Sequential(nn.EmbeddingBag(ITEMS, 32, padding_idx=0), nn.Linear(32, ITEMS))
    optimizer = torch.optim.Adam(model.parameters(), lr=1e-3)
    for epoch in range(3):
        for _ in range(USERS // BATCH):
            began = time.monotonic()
            sequences, targets = map(torch.from_numpy, sampler.next_batch())
            loss = nn.functional.cross_entropy(model(sequences), targets)
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
            time.sleep(max(0.0, began + 0.1 - time.monotonic()))
    torch.save(model.state_dict(), "recommender.pt")


if __name__ == "__main__":
    main()
