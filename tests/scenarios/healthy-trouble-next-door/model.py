import numpy as np


class Model:
    def __init__(self, width=24):
        self.rng = np.random.default_rng(3)
        self.truth = self.rng.normal(size=width)
        self.weights = np.zeros(width)

    def batch(self, size=128):
        x = self.rng.normal(size=(size, len(self.truth)))
        return x, x @ self.truth + self.rng.normal(size=size)

    def update(self, x, y, lr=0.01):
        error = x @ self.weights - y
        self.weights -= lr * x.T @ error / len(x)
        return float((error**2).mean())
