import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np

pool = ThreadPoolExecutor(max_workers=4, thread_name_prefix="io")


def load_frame(clip, frame):
    return np.random.default_rng([clip, frame]).normal(size=16)


def load_clip(clip):
    time.sleep(0.03)  # seek
    frames = [pool.submit(load_frame, clip, frame) for frame in range(4)]
    total = np.zeros(16)
    for frame in frames:
        total += frame.result()
    return total / 2


def load_batch(first, size):
    return np.stack(list(pool.map(load_clip, range(first, first + size))))
