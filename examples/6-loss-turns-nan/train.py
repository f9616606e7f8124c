"""A few pairs hold the same picture twice. Their distance is 0, where the square root has no finite gradient."""

import time

import torch
import torch.nn.functional as F


def batches():
    for step in range(1, 3001):
        left = torch.randn(32, 64)
        is_same_person = torch.rand(32) < 0.5
        right = torch.where(is_same_person[:, None], left + 0.3 * torch.randn(32, 64), torch.randn(32, 64))
        if step == 1234:
            right[7] = left[7]
        yield step, left, right, is_same_person


def contrastive_loss(left, right, is_same_person):
    distance = (left - right).square().sum(dim=1).sqrt()
    return torch.where(is_same_person, distance, F.relu(4 - distance)).mean()


def main():
    torch.manual_seed(0)
    encoder = torch.nn.Sequential(torch.nn.Linear(64, 128), torch.nn.ReLU(), torch.nn.Linear(128, 16))
    optimizer = torch.optim.AdamW(encoder.parameters(), lr=3e-4)
    for step, left, right, is_same_person in batches():
        loss = contrastive_loss(encoder(left), encoder(right), is_same_person)
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        time.sleep(0.04)  # This stands for a larger model.
        if step % 50 == 0:
            print(f"step {step}/3000 loss {loss.item():.4f}")
        if step % 500 == 0:
            torch.save(encoder.state_dict(), f"checkpoint-{step}.pt")


main()
