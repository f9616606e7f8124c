import logging
import multiprocessing as mp
import time
import zlib

import numpy as np

from linear import Regressor, draw


def tokenize(document):
    ends = time.monotonic() + 0.125
    ids = [zlib.crc32(f"{document}:{word}".encode()) % 16 for word in range(20000)]
    time.sleep(max(0, ends - time.monotonic()))
    return np.bincount(ids)


def stage(model, steps):
    for step in steps:
        logging.info("step %d loss %.4f", step, model.update(*draw()))
        time.sleep(0.1)


if __name__ == "__main__":
    logging.basicConfig(level=logging.INFO)
    model = Regressor()
    stage(model, range(50))
    with mp.get_context("spawn").Pool(2) as pool:
        np.save("counts.npy", pool.map(tokenize, range(160)))
    stage(model, range(50, 75))
