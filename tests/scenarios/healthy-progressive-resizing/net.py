import torch
from torch import nn

_truth = torch.randn(32, 8)


def build():
    return nn.Sequential(nn.Linear(32, 48), nn.ReLU(), nn.Linear(48, 8))


def batch(size=48):
    inputs = torch.randn(size, 32)
    return inputs, (inputs @ _truth + torch.randn(size, 8)).argmax(1)


def update(model, optimizer, inputs, labels):
    loss = nn.functional.cross_entropy(model(inputs), labels)
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
    return loss.item()
