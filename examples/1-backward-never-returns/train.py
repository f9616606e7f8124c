"""The second batch is played in a cistern, whose whole impulse response becomes the kernel of a convolution."""

from functools import partial

import torch
import torch.nn.functional as F

TAPS = {"booth": 96, "cistern": 720_000}


def reverberate(dry, taps):
    response = torch.randn(taps) * torch.logspace(0, -3, taps)
    dry = F.pad(dry, (0, taps - 1))
    size = 1 << dry.shape[-1].bit_length()
    wet = torch.fft.irfft(torch.fft.rfft(dry.detach(), size) * torch.fft.rfft(response, size), size)
    dry.register_hook(partial(F.conv1d, weight=F.pad(response, (taps - 1, 0)).view(1, 1, -1), padding=taps - 1))
    return dry + (wet[..., : dry.shape[-1]] - dry.detach())


def main():
    enhancer = torch.nn.Conv1d(1, 1, 9, padding=4)
    optimizer = torch.optim.Adam(enhancer.parameters())
    for batch, room in enumerate(["booth", "cistern", "booth"], 1):
        taps = TAPS[room]
        loss = reverberate(enhancer(torch.randn(2, 1, 1024)), taps).square().mean()
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        print(f"batch {batch} loss {loss.item():.4f}")


main()
