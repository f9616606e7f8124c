import random
import time

import torch

import net
from replay import Replay

ENVS, STEP_SECONDS, TIME_LIMIT = 160, 0.1, 33


def main():
    model = net.build()
    optimizer = torch.optim.Adam(model.parameters(), lr=1e-3)
    replay = Replay(20_800)
    began, step = time.monotonic(), 0
    while time.monotonic() - began < TIME_LIMIT:
        ends = time.monotonic() + STEP_SECONDS
        step += 1
        for _ in range(ENVS):
            replay.add(random.randrange(8), random.gauss(0, 1))
        loss = net.update(model, optimizer, *net.batch(len(replay.sample(64))))
        if step % 5 == 0:
            print({"loss": round(loss, 4), "learning_rate": 0.001, "epoch": round(step / 1000, 3)}, flush=True)
        time.sleep(max(0, ends - time.monotonic()))


if __name__ == "__main__":
    main()
