import math
import time

import numpy as np
import torch

SIZE, SECONDS_PER_SAMPLE = 32, 0.04


def draw_heatmap(x0, y0):
    heatmap = np.zeros((SIZE, SIZE), np.float32)
    ends, passes = time.monotonic() + SECONDS_PER_SAMPLE, 0
    while passes == 0 or time.monotonic() < ends:
        passes += 1
        for y in range(SIZE):
            for x in range(SIZE):
                heatmap[y, x] += math.exp(-((x - x0) ** 2 + (y - y0) ** 2) / 8)
    return heatmap / passes


class Poses(torch.utils.data.Dataset):
    def __len__(self):
        return 160

    def __getitem__(self, index):
        joint = torch.rand(2)
        return joint, draw_heatmap(*(joint * SIZE).tolist()).ravel()
