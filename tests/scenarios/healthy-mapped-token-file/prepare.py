import os

import numpy as np

rng = np.random.default_rng(0)
with open("train.bin", "wb") as out:
    for _ in range(60):
        rng.integers(512, size=4 << 20, dtype=np.uint16).tofile(out)
    out.flush()
    os.fsync(out.fileno())
print("wrote train.bin", flush=True)
