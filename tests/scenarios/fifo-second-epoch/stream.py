import torch
from torch.utils.data import IterableDataset


class Records(IterableDataset):
    def __init__(self, path):
        self.path = path

    def __iter__(self):
        with open(self.path) as lines:
            for line in lines:
                x = torch.randn(16, generator=torch.Generator().manual_seed(int(line)))
                yield x, x[:4].argmax()
