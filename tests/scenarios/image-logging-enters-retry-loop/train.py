import time

import torch
from torch import nn
from tqdm.auto import tqdm

import backend
from reporting import log_images

STEPS = 600


def main():
    port = backend.start()
    denoiser = nn.Sequential(nn.Conv2d(1, 8, 3, padding=1), nn.SiLU(), nn.Conv2d(8, 1, 3, padding=1))
    optimizer = torch.optim.AdamW(denoiser.parameters(), lr=1e-3)
    bar = tqdm(total=STEPS, desc="Steps")
    for step in range(1, STEPS + 1):
        began = time.monotonic()
        noise = torch.randn(8, 1, 16, 16)
        noisy = torch.rand(8, 1, 16, 16) + noise
        predicted = denoiser(noisy)
        loss = nn.functional.mse_loss(predicted, noise)
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        bar.update()
        bar.set_postfix(step_loss=loss.item(), lr=1e-3)
        if step % 25 == 0:
            log_images(port, step, (noisy - predicted).detach())
        time.sleep(max(0.0, began + 0.1 - time.monotonic()))


if __name__ == "__main__":
    main()
