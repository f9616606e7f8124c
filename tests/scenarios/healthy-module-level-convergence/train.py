import time

import numpy as np

from linear import Regressor, draw

model = Regressor()
for step in range(50):
    print(f"step {step} loss {model.update(*draw()):.4f}", flush=True)
    time.sleep(0.1)

transitions = np.random.dirichlet(np.ones(300), size=300)
rewards, values = np.random.rand(300), np.zeros(300)
residual, sweeps = 1.0, 0
while residual > 1e-6:
    ends = time.monotonic() + 0.04
    gains = []
    while not gains or time.monotonic() < ends:
        gains.append(np.mean(rewards + 0.01 * np.random.randn(20, 300)))
    updated = rewards + 0.95 * transitions @ values
    residual = float(np.abs(updated - values).max())
    values = updated
    sweeps += 1

print(f"converged after {sweeps} sweeps, mean gain {np.mean(gains):.3f}", flush=True)
