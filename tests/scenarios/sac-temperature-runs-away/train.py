import copy
import time

import torch
from torch import nn

OBSERVATION, ACTIONS, GAMMA = 6, 3, 0.9
UPDATES, TUNE_FROM = 560, 130
TARGET_ENTROPY = float(ACTIONS)


def mlp():
    return nn.Sequential(nn.Linear(OBSERVATION, 32), nn.ReLU(), nn.Linear(32, ACTIONS))


def transitions(count=128):
    states, actions = torch.randn(count, OBSERVATION), torch.randint(ACTIONS, (count, 1))
    return states, actions, states.gather(1, actions) + 0.5 * torch.randn(count, 1), torch.randn(count, OBSERVATION)


def main():
    torch.manual_seed(3)
    actor, critic = mlp(), mlp()
    target = copy.deepcopy(critic).requires_grad_(False)
    log_alpha = torch.tensor(-1.5, requires_grad=True)
    optimizer = torch.optim.Adam([*actor.parameters(), *critic.parameters()], lr=3e-3)
    alpha_optimizer = torch.optim.Adam([log_alpha], lr=0.04)
    for update in range(1, UPDATES + 1):
        began = time.monotonic()
        states, actions, rewards, following = transitions()
        alpha = log_alpha.detach().exp()
        with torch.no_grad():
            log_next = actor(following).log_softmax(1)
            wanted = rewards + GAMMA * (log_next.exp() * (target(following) - alpha * log_next)).sum(1, keepdim=True)
        values, log_pi = critic(states), actor(states).log_softmax(1)
        critic_loss = nn.functional.mse_loss(values.gather(1, actions), wanted)
        actor_loss = (log_pi.exp() * (alpha * log_pi - values.detach())).sum(1).mean()
        optimizer.zero_grad()
        (critic_loss + actor_loss).backward()
        optimizer.step()
        entropy = -(log_pi.exp() * log_pi).sum(1).mean().detach()
        if update >= TUNE_FROM:
            alpha_optimizer.zero_grad()
            (log_alpha * (entropy - TARGET_ENTROPY)).backward()
            alpha_optimizer.step()
        for slow, fast in zip(target.parameters(), critic.parameters()):
            slow.lerp_(fast.detach(), 0.005)
        if update % 5 == 0:
            print("-----------------  ------------")
            for name, value in [("QF Loss", critic_loss), ("Policy Loss", actor_loss), ("Alpha", alpha), ("Entropy", entropy)]:
                print(f"{name:<17}  {value.item():12.6g}")
            print(f"{'Train steps total':<17}  {update:12d}")
        time.sleep(max(0.0, began + 0.1 - time.monotonic()))


if __name__ == "__main__":
    main()
