import torch
from torch import nn

import card
import per_sample

STEPS, PROBE_FROM, PROBE_EVERY = 560, 120, 4


def batch():
    x = torch.randn(64, 30, requires_grad=True)
    return x, x[:, :3].argmax(1)


def main():
    model = nn.Sequential(nn.Linear(30, 48), nn.Tanh(), nn.Linear(48, 3))
    per_sample.attach(model)
    optimizer = torch.optim.SGD(model.parameters(), lr=0.03)
    for step in range(1, STEPS + 1):
        x, y = batch()
        loss = nn.functional.cross_entropy(model(x), y)
        optimizer.zero_grad()
        loss.backward()
        per_sample.add_noise(model, 0.01)
        optimizer.step()
        line = f"Step {step}\tLoss: {loss.item():.6f}"
        if step >= PROBE_FROM and step % PROBE_EVERY == 0:
            with torch.no_grad():
                x, y = batch()
                line += f"\tHeld-out Acc@1: {(model(x).argmax(1) == y).float().mean():.3f}"
        card.synchronize()
        print(line, flush=True)


if __name__ == "__main__":
    main()
