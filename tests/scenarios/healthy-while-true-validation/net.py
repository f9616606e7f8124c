import torch
from torch import nn


def draw(count=32):
    x = torch.randn(count, 16)
    return x, x[:, :4].argmax(1)


class Classifier(nn.Sequential):
    def __init__(self):
        super().__init__(nn.Linear(16, 32), nn.ReLU(), nn.Linear(32, 4))
        self.optimizer = torch.optim.Adam(self.parameters(), lr=2e-3)

    def fit_batch(self, x, y):
        loss = nn.functional.cross_entropy(self(x), y)
        self.optimizer.zero_grad()
        loss.backward()
        self.optimizer.step()
        return loss.item()
