import torch
from torch import nn

import card


def train(model, optimizer, steps):
    for step in steps:
        loss = model(torch.randn(32, 16)).square().mean()
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        print(f"step {step} loss {float(card.Result(loss.item(), 0.3)):.4f}", flush=True)


def sample_images():
    return float(card.Result(0.8, 9))


def main():
    model = nn.Linear(16, 4)
    optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
    train(model, optimizer, range(1, 41))
    print(f"sample quality {sample_images():.2f}", flush=True)
    train(model, optimizer, range(41, 71))


if __name__ == "__main__":
    main()
