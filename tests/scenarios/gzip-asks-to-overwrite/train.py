import os
import time

import numpy as np

from linear import Regressor, draw


def save(model):
    np.save("last.npy", model.weights)
    os.system("gzip last.npy")


model = Regressor()
for step in range(1, 601):
    print(f"it {step:04d}  mse {model.update(*draw()):.5f}")
    if step % 25 == 0:
        save(model)
    time.sleep(0.1)
