import os
import random

import torch
from torch.utils.data import Dataset

TRACKS = {"promoters.bed": (1200, 1200), "enhancers.bed": (1200, 1200), "genome_bins.bed": (600_000, 8000)}


def prepare():
    for name, (rows, _) in TRACKS.items():
        if not os.path.exists(name):
            with open(name, "w") as file:
                file.writelines(f"chr1\t{200 * row}\t{200 * row + 200}\n" for row in range(rows))


def read_row(path, wanted):
    with open(path) as file:
        for number, line in enumerate(file):
            if number == wanted:
                return line.split()


class Intervals(Dataset):
    def __init__(self):
        self.index = [(name, row) for name, (rows, used) in TRACKS.items() for row in random.sample(range(rows), used)]

    def __len__(self):
        return len(self.index)

    def __getitem__(self, position):
        _, start, _ = read_row(*self.index[position])
        bases = torch.randint(4, (64,), generator=torch.Generator().manual_seed(int(start)))
        return torch.eye(4)[bases].T, (bases < 2).float().mean().gt(0.5).float()
