import logging
import multiprocessing as mp
import time

import numpy as np
import torch
from torch import nn

AGENTS, OBSERVATIONS, ACTIONS = 32, 16, 4
BUFFER_FRAMES, UPDATES, PASSES, MINIBATCH = 160, 2, 7, 256
FRAME_SECONDS, MINIBATCH_SECONDS = 0.05, 0.05
log = logging.getLogger("ppo")


def simulator(pipe):
    rng = np.random.default_rng(0)
    state = rng.standard_normal((AGENTS, OBSERVATIONS), dtype=np.float32)
    pipe.send(state)
    while (actions := pipe.recv()) is not None:
        frame_ends = time.monotonic() + FRAME_SECONDS
        rewards = (state[:, :ACTIONS].argmax(1) == actions).astype(np.float32)
        state = rng.standard_normal((AGENTS, OBSERVATIONS), dtype=np.float32)
        time.sleep(max(0.0, frame_ends - time.monotonic()))
        pipe.send((state, rewards))


def update_policy(policy, optimizer, buffer):
    states, actions, old_logp, rewards = (torch.cat(column) for column in zip(*buffer))
    advantages = (rewards - rewards.mean()) / rewards.std()
    for _ in range(PASSES):
        for rows in torch.randperm(len(states)).split(MINIBATCH):
            ends = time.monotonic() + MINIBATCH_SECONDS
            logp = torch.distributions.Categorical(logits=policy(states[rows])).log_prob(actions[rows])
            ratio = (logp - old_logp[rows]).exp()
            loss = -torch.min(ratio * advantages[rows], ratio.clamp(0.8, 1.2) * advantages[rows]).mean()
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
            time.sleep(max(0.0, ends - time.monotonic()))


def main():
    logging.basicConfig(level=logging.INFO, format="[%(levelname)s] %(message)s")
    pipe, far_end = mp.Pipe()
    arena = mp.Process(target=simulator, args=(far_end,), daemon=True)
    arena.start()
    policy = nn.Sequential(nn.Linear(OBSERVATIONS, 256), nn.Tanh(), nn.Linear(256, 256), nn.Tanh(), nn.Linear(256, ACTIONS))
    optimizer = torch.optim.Adam(policy.parameters(), lr=3e-4)

    state, buffer = pipe.recv(), []
    for frame in range(1, UPDATES * BUFFER_FRAMES + 41):
        seen = torch.from_numpy(state)
        with torch.no_grad():
            choice = torch.distributions.Categorical(logits=policy(seen))
            actions = choice.sample()
        pipe.send(actions.numpy())
        state, rewards = pipe.recv()
        buffer.append((seen, actions, choice.log_prob(actions), torch.from_numpy(rewards)))
        if frame % 4 == 0:
            log.info("Arena. Step: %d. Mean Reward: %.3f.", frame * AGENTS, rewards.mean())
        if len(buffer) == BUFFER_FRAMES:
            update_policy(policy, optimizer, buffer)
            buffer.clear()
    pipe.send(None)
    arena.join()
    torch.save(policy.state_dict(), "arena.pt")


if __name__ == "__main__":
    main()
