import sys
import time

import numpy as np

from linear import Regressor, draw

stage, steps = sys.argv[1], int(sys.argv[2])
model = Regressor()
for step in range(1, steps + 1):
    x, y = draw(1024)
    print(f"{stage} step {step}/{steps} loss {model.update(x, y):.4f}", flush=True)
    np.save(f"dumps/{stage}{step:03d}.npy", x)
    time.sleep(0.1)
