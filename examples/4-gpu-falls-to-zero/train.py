"""One song is too short for two crops that lie far enough apart, so the worker that has it draws for ever."""

import random

import simulated_gpu
import torch

CROP = 96


class Songs(torch.utils.data.Dataset):
    def __len__(self):
        return 5000

    def __getitem__(self, index):
        n_frames = 180 if index == 1403 else 400
        offset0 = offset1 = 0
        while abs(offset0 - offset1) < CROP:
            offset0, offset1 = random.randint(0, n_frames - CROP), random.randint(0, n_frames - CROP)
        return torch.randn(CROP)


def main():
    model = torch.nn.Linear(CROP, CROP)
    optimizer = torch.optim.Adam(model.parameters(), lr=0.01)
    for step, crops in enumerate(torch.utils.data.DataLoader(Songs(), batch_size=4, num_workers=4)):
        loss = (model(crops) - crops).square().mean()
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        simulated_gpu.work(0.4)
        if step % 10 == 0:
            print(f"step {step} loss {loss.item():.4f}")


if __name__ == "__main__":
    main()
