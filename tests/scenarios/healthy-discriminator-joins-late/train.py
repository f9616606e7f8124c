import time

import torch
import torch.distributed as dist
from torch import nn
from torch.nn.parallel import DistributedDataParallel
from tqdm import trange

MELS, SAMPLES, BATCH = 16, 64, 32
STEPS, DISCRIMINATOR_START, ADVERSARIAL_WEIGHT = 200, 95, 1.5
STEP_SECONDS = 0.11


def spectrum(audio):
    return torch.fft.rfft(audio, norm="ortho").abs()


def descend(optimizer, loss):
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()


def main():
    dist.init_process_group("gloo")
    rank = dist.get_rank()
    torch.manual_seed(0)
    voice = torch.randn(MELS, SAMPLES) / MELS ** 0.5
    generator = DistributedDataParallel(nn.Sequential(nn.Linear(MELS, 128), nn.LeakyReLU(0.2), nn.Linear(128, SAMPLES)))
    critic = DistributedDataParallel(nn.Sequential(nn.Linear(SAMPLES, 64), nn.LeakyReLU(0.2), nn.Linear(64, 1)))
    generator_optimizer = torch.optim.Adam(generator.parameters(), lr=3e-3)
    critic_optimizer = torch.optim.Adam(critic.parameters(), lr=1e-2, betas=(0.5, 0.9))
    torch.manual_seed(1 + rank)

    bar = trange(STEPS, desc="[train]", disable=rank != 0)
    for step in bar:
        ends = time.monotonic() + STEP_SECONDS
        mels = torch.randn(BATCH, MELS)
        real = mels @ voice + 0.15 * torch.randn(BATCH, SAMPLES)
        fake = generator(mels)
        spectral = (spectrum(fake) - spectrum(real)).abs().mean() + (fake - real).abs().mean()
        loss, shown = spectral, {}
        if step == DISCRIMINATOR_START:
            generator_optimizer.param_groups[0]["lr"] = 1e-4
        if step >= DISCRIMINATOR_START:
            on_real, on_fake = critic(torch.cat([real, fake.detach()])).chunk(2)
            critic_loss = (on_real - 1).square().mean() + on_fake.square().mean()
            descend(critic_optimizer, critic_loss)
            loss = spectral + ADVERSARIAL_WEIGHT * (critic.module(fake) - 1).square().mean()
            shown["disc_loss"] = critic_loss.item()
        descend(generator_optimizer, loss)
        bar.set_postfix(loss=loss.item(), spectral_loss=spectral.item(), **shown, refresh=False)
        time.sleep(max(0.0, ends - time.monotonic()))
    if rank == 0:
        torch.save(generator.module.state_dict(), "generator.pt")
    dist.destroy_process_group()


if __name__ == "__main__":
    main()
