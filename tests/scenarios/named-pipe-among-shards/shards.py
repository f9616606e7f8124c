import glob

import torch
from torch.utils.data import IterableDataset, get_worker_info

RECORD = 64


def read_records(path):
    with open(path, "rb") as file:
        raw = bytearray(file.read())
    return torch.frombuffer(raw, dtype=torch.uint8).view(-1, RECORD).float() / 255


class Shards(IterableDataset):
    def __init__(self, pattern, rank, world):
        self.paths = sorted(glob.glob(pattern))[rank::world]

    def __iter__(self):
        worker = get_worker_info()
        for path in self.paths[worker.id::worker.num_workers]:
            yield from read_records(path)
