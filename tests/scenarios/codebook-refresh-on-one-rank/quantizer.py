import torch
import torch.distributed as dist
from torch import nn


class Quantizer(nn.Module):
    def __init__(self, codes, width, patience=25):
        super().__init__()
        self.codebook = nn.Parameter(nn.functional.normalize(torch.randn(codes, width), dim=1))
        self.idle_steps = torch.zeros(codes)
        self.patience = patience

    def refresh(self, vectors, unused):
        pool = [torch.empty_like(vectors) for _ in range(dist.get_world_size())]
        dist.all_gather(pool, vectors)
        self.codebook.data[unused] = torch.cat(pool)[:int(unused.sum())]
        self.idle_steps[unused] = 0

    def forward(self, vectors):
        nearest = torch.cdist(vectors, self.codebook).argmin(1)
        self.idle_steps += 1
        self.idle_steps[nearest] = 0
        unused = self.idle_steps > self.patience
        if unused.any():
            self.refresh(vectors.detach(), unused)
        return self.codebook[nearest]
