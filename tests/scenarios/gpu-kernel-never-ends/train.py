import torch
from torch import nn

import card


def matching_seconds(boxes):
    return 0.1 if boxes else 1e6


def main():
    model = nn.Linear(16, 4)
    optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
    for step, boxes in enumerate([12] * 90 + [0] + [12] * 900, 1):
        loss = model(torch.randn(32, 16)).square().mean()
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        cost = card.Result(loss.item(), matching_seconds(boxes))
        print(f"step {step} loss {float(cost):.4f}", flush=True)


if __name__ == "__main__":
    main()
