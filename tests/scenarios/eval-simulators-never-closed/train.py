import atexit
import json
import subprocess
import sys
import time

import torch
from torch import nn

STEP_SECONDS = 0.1


class Env:
    def __init__(self, seed):
        self.process = subprocess.Popen(
            [sys.executable, "simulator.py", str(seed)], stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
        )
        atexit.register(self.close)

    def step(self, action):
        print(json.dumps(action), file=self.process.stdin, flush=True)
        observation, reward = json.loads(self.process.stdout.readline())
        return torch.tensor(observation), reward

    def close(self):
        self.process.stdin.close()
        self.process.wait()


@torch.no_grad()
def evaluate(policy):
    total = 0.0
    for env in [Env(seed) for seed in (100, 101)]:
        observation, _ = env.step(0.0)
        for _ in range(20):
            observation, reward = env.step(policy(observation).item())
            total += reward
    return total / 2


def main():
    env = Env(0)
    policy = nn.Sequential(nn.Linear(8, 32), nn.Tanh(), nn.Linear(32, 1))
    optimizer = torch.optim.Adam(policy.parameters(), lr=1e-3)
    for step in range(1, 391):
        step_ends = time.monotonic() + STEP_SECONDS
        states = torch.stack([env.step(0.5)[0] for _ in range(16)])
        loss = nn.functional.mse_loss(policy(states)[:, 0], states.mean(1) + 0.1 * torch.randn(16))
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        print(f"step {step} loss {loss.item():.4f}", flush=True)
        if step % 20 == 0:
            print(f"evaluation: mean return {evaluate(policy):.2f}", flush=True)
        time.sleep(max(0.0, step_ends - time.monotonic()))


if __name__ == "__main__":
    main()
