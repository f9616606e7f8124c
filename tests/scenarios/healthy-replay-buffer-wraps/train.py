import collections
import random
import time

import numpy as np
import torch
from torch import nn

CAPACITY, ENVS = 6400, 80
STEP_SECONDS = 0.1


def main():
    rng = np.random.default_rng(0)
    replay = collections.deque(maxlen=CAPACITY)
    q = nn.Sequential(nn.Conv2d(4, 8, 8, stride=4), nn.ReLU(), nn.Flatten(), nn.Linear(3200, 1))
    optimizer = torch.optim.Adam(q.parameters(), lr=1e-4)
    for step in range(1, 341):
        step_ends = time.monotonic() + STEP_SECONDS
        for _ in range(ENVS):
            replay.append((rng.integers(256, size=(2, 4, 84, 84), dtype=np.uint8), rng.normal()))
        frames, rewards = zip(*random.sample(replay, 16))
        frames = torch.from_numpy(np.stack(frames)) / 255
        with torch.no_grad():
            target = torch.tensor(rewards, dtype=torch.float32) + 0.9 * q(frames[:, 1])[:, 0]
        loss = nn.functional.smooth_l1_loss(q(frames[:, 0])[:, 0], target)
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        print(f"step {step} td_loss {loss.item():.4f} buffer {len(replay)}/{CAPACITY}", flush=True)
        time.sleep(max(0.0, step_ends - time.monotonic()))


if __name__ == "__main__":
    main()
