import logging
import os
import time

import numpy as np
from torch.utils.data import Dataset


def prepare(count):
    os.makedirs("rows", exist_ok=True)
    for index in range(count):
        np.save(f"rows/{index}{'_v2' if index == 203 else ''}.npy", np.random.randn(16).astype("float32"))
    return count


class Rows(Dataset):
    def __init__(self, count):
        self.count = count

    def __len__(self):
        return self.count

    def __getitem__(self, index):
        attempt = 0
        while True:
            try:
                row = np.load(f"rows/{index}.npy")
                return row, row[:4].argmax()
            except OSError as error:
                attempt += 1
                logging.warning("read failed (attempt %d): %s", attempt, error)
                time.sleep(min(0.1 * 2**attempt, 2))
