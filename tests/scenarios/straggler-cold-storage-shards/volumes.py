import time

import torch
from torch.utils.data import Dataset

# first volume, last volume + 1, tier
CATALOGUE = [(0, 5280, "ssd"), (5280, 8000, "archive")]
REQUESTS_PER_SECOND = {"ssd": 1000, "archive": 22}


def download(volume):
    tier = next(tier for first, end, tier in CATALOGUE if first <= volume < end)
    time.sleep(1 / REQUESTS_PER_SECOND[tier])
    return torch.randn(48, generator=torch.Generator().manual_seed(volume))


class Volumes(Dataset):
    def __init__(self, rank, world):
        share = CATALOGUE[-1][1] // world
        self.ids = range(rank * share, (rank + 1) * share)

    def __len__(self):
        return len(self.ids)

    def __getitem__(self, index):
        voxels = download(self.ids[index])
        return voxels, (voxels[:8] > 0).float()
