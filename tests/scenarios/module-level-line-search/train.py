import time

import numpy as np

rng = np.random.default_rng(0)
features = rng.normal(size=(600, 64, 16))
readings = features.sum(2) + rng.normal(size=(600, 64))
readings[50, 9] = float("nan")
w = np.zeros(16)

for it, (x, y) in enumerate(zip(features, readings)):
    loss = np.mean((x @ w - y) ** 2)
    grad = 2 * x.T @ (x @ w - y) / len(y)
    rate, tries = 0.2, 0
    while True:
        trial = w - rate * grad
        if np.mean((x @ trial - y) ** 2) <= loss - 1e-4 * rate * grad @ grad:
            break
        rate *= 0.5
        tries += 1
    w = trial
    print(f"Iteration {it}, loss = {loss:.6f}", flush=True)
    time.sleep(0.1)
