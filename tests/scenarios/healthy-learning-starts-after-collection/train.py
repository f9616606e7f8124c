import copy
import time

import torch
from torch import nn
from tqdm import trange

OBSERVATIONS, ACTIONS = 12, 3
LEARNING_STARTS, LEARNING_STEPS = 550, 160
FRAME_SECONDS, UPDATE_SECONDS = 0.02, 0.08


class Corridor:
    def __init__(self):
        self.state = torch.randn(OBSERVATIONS)

    def step(self, action):
        ends = time.monotonic() + FRAME_SECONDS
        before, self.state = self.state, 0.5 * self.state + torch.randn(OBSERVATIONS)
        reward = before[action].tanh()
        time.sleep(max(0.0, ends - time.monotonic()))
        return before, action, reward, self.state


def learn(online, target, optimizer, replay):
    ends = time.monotonic() + UPDATE_SECONDS
    picked = [replay[row] for row in torch.randint(len(replay), (128,)).tolist()]
    states, actions, rewards, following = (torch.stack(column) for column in zip(*picked))
    with torch.no_grad():
        wanted = rewards + 0.9 * target(following).amax(1)
    loss = nn.functional.smooth_l1_loss(online(states).gather(1, actions[:, None])[:, 0], wanted)
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
    time.sleep(max(0.0, ends - time.monotonic()))
    return loss.item()


def main():
    torch.manual_seed(0)
    online = nn.Sequential(nn.Linear(OBSERVATIONS, 128), nn.ReLU(), nn.Linear(128, ACTIONS))
    target = copy.deepcopy(online)
    optimizer = torch.optim.Adam(online.parameters(), lr=5e-4)
    env, replay = Corridor(), []

    for _ in trange(LEARNING_STARTS, desc="collect", unit="step"):
        replay.append(env.step(torch.randint(ACTIONS, ())))

    bar = trange(LEARNING_STEPS, desc="learn", unit="step")
    for step in bar:
        with torch.no_grad():
            action = online(env.state).argmax() if torch.rand(()) > 0.2 else torch.randint(ACTIONS, ())
        replay.append(env.step(action))
        bar.set_postfix(loss=learn(online, target, optimizer, replay), refresh=False)
        if step % 50 == 49:
            target.load_state_dict(online.state_dict())
    torch.save(online.state_dict(), "dqn.pt")


if __name__ == "__main__":
    main()
