import numpy as np


def draw(count=64):
    x = np.random.randn(count, 16)
    return x, x.sum(1) + np.random.randn(count)


class Regressor:
    def __init__(self):
        self.weights = np.zeros(16)

    def update(self, x, y):
        error = x @ self.weights - y
        self.weights -= 0.01 * x.T @ error / len(y)
        return float(np.mean(error**2))
