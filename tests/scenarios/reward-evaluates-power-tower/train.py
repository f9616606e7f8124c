import random
import time

import torch
from torch import nn
from tqdm import trange

from grading import accuracy_reward

GROUP = 8
FORMS = ["{a}+{b}", "{a}*{b}", "{a}-{b}", "{a}^{b}"]
HARD_FORMS = ["{a}^{b}+{a}", "({a}+{b})^2", "{a}^({a}^({a}+{b}))", "{a}*{b}*{b}"]


def main():
    random.seed(0)
    torch.manual_seed(0)
    policy = nn.Sequential(nn.Linear(2, 32), nn.Tanh(), nn.Linear(32, len(FORMS)))
    optimizer = torch.optim.AdamW(policy.parameters(), lr=1e-4)
    bar = trange(300, desc="grpo")
    for step in bar:
        began = time.monotonic()
        forms = FORMS if step < 55 else HARD_FORMS
        a, b = random.randint(6, 9), random.randint(6, 9)
        choices = torch.distributions.Categorical(logits=policy(torch.tensor([a / 9, b / 9])))
        picked = choices.sample((GROUP,))
        completions = ["So the result is \\boxed{" + forms[k].format(a=a, b=b) + "}" for k in picked.tolist()]
        rewards = torch.tensor([accuracy_reward(text, a * b) for text in completions])
        advantage = (rewards - rewards.mean()) / (rewards.std() + 1e-4)
        loss = -(advantage * choices.log_prob(picked)).mean()
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        bar.set_postfix(loss=f"{loss.item():.4f}", reward=f"{rewards.mean():.2f}", refresh=False)
        time.sleep(max(0.0, began + 0.2 - time.monotonic()))


if __name__ == "__main__":
    main()
