import time

import numpy as np
import torch
from torch import nn

JUNCTIONS, LANES, PHASES = 16, 8, 4
HORIZON, FRAGMENT, ITERATIONS, WINDOW = 400, 8, 120, 10
ITERATION_SECONDS = 0.2


def main():
    torch.manual_seed(0)
    network = nn.Sequential(nn.Linear(LANES, 64), nn.Tanh(), nn.Linear(64, PHASES + 1))
    optimizer = torch.optim.Adam(network.parameters(), lr=2e-3)
    running, finished, clock = torch.zeros(JUNCTIONS), [], 0

    for iteration in range(1, ITERATIONS + 1):
        ends = time.monotonic() + ITERATION_SECONDS
        queues = torch.rand(FRAGMENT, JUNCTIONS, LANES)
        outputs = network(queues)
        choice = torch.distributions.Categorical(logits=outputs[..., :PHASES])
        phases = choice.sample()
        rewards = queues.gather(2, phases[..., None])[..., 0] - queues.mean(2)
        advantages = rewards - outputs[..., PHASES]
        value_loss = advantages.square().mean()
        loss = value_loss - (choice.log_prob(phases) * advantages.detach()).mean()
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()

        running += rewards.sum(0)
        clock += FRAGMENT
        if clock % HORIZON == 0:
            finished += [(iteration, score) for score in running.tolist()]
            running.zero_()
        recent = np.array([score for when, score in finished if when > iteration - WINDOW])
        print(f"iter {iteration} | timesteps {clock * JUNCTIONS} | episode_reward_mean {recent.mean():.2f} | "
              f"episode_reward_std {recent.std():.2f} | episodes_total {len(finished)} | "
              f"vf_loss {value_loss.item():.4f} | entropy {choice.entropy().mean().item():.3f}", flush=True)
        time.sleep(max(0.0, ends - time.monotonic()))
    assert all(weight.isfinite().all() for weight in network.parameters())
    torch.save(network.state_dict(), "policy.pt")


if __name__ == "__main__":
    main()
