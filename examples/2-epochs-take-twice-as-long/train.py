"""The learning rate drops just when the power supply gives in, and gets the blame."""

import simulated_gpu
import torch
from tqdm import tqdm

FAILS_AFTER = 20  # epochs


def main():
    model = torch.nn.Linear(48, 10)
    optimizer = torch.optim.SGD(model.parameters(), lr=0.02)
    schedule = torch.optim.lr_scheduler.MultiStepLR(optimizer, [FAILS_AFTER])
    truth = torch.randn(48, 10)
    for epoch in range(1, 29):
        bar = tqdm(range(50), desc=f"Epoch {epoch}")
        for _ in bar:
            images = torch.randn(64, 48)
            loss = torch.nn.functional.cross_entropy(model(images), (images @ truth).argmax(1))
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
            simulated_gpu.work(0.6 if epoch > FAILS_AFTER else 0.3, is_braked=epoch > FAILS_AFTER)
            bar.set_postfix(loss=f"{loss.item():.3f}", refresh=False)
        schedule.step()


main()
