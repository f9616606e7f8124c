import fcntl
import os
import time

import numpy as np
from torch.utils.data import Dataset


def ensure_cache(path):
    with open(path + ".lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not os.path.exists(path):
            with open(path + ".part", "wb", buffering=0) as out:
                for part in range(100):
                    out.write(np.random.randn(1000, 16).astype("float32").tobytes())
                    time.sleep(0.1)
            os.rename(path + ".part", path)


class Mixture(Dataset):
    def __len__(self):
        return 70 * 8

    def __getitem__(self, index):
        if index < 400:
            row = np.random.default_rng(index).normal(size=16).astype("float32")
        else:
            ensure_cache("second.bin")
            row = np.fromfile("second.bin", "float32", count=16, offset=64 * index)
        return row, row[:4].argmax()
