import random
import time

import torch
from torch.utils.data import IterableDataset


def records(delay):
    while True:
        time.sleep(delay)
        x = torch.randn(16)
        yield x, x[:4].argmax()


class Shuffled(IterableDataset):
    def __iter__(self):
        for delay, size in ((0, 800), (0.03, 320)):
            source, buffer = records(delay), []
            while len(buffer) < size:
                buffer.append(next(source))
            random.shuffle(buffer)
            yield from buffer
