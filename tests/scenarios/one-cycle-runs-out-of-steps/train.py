import time

import torch
from torch import nn
from torch.utils.data import DataLoader, TensorDataset

EPOCHS, BATCH = 4, 32


def train_epoch(model, loader, optimizer, scheduler, epoch):
    for step, (x, breed) in enumerate(loader):
        began = time.monotonic()
        loss = nn.functional.cross_entropy(model(x), breed)
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        scheduler.step()
        print(f"epoch {epoch} step {step} loss {loss.item():.4f} lr {scheduler.get_last_lr()[0]:.2e}")
        time.sleep(max(0.0, began + 0.1 - time.monotonic()))


def main():
    features = torch.randn(1000, 48)
    dataset = TensorDataset(features, features[:, :7].argmax(1))
    loader = DataLoader(dataset, batch_size=BATCH, shuffle=True, num_workers=1)
    model = nn.Sequential(nn.Linear(48, 64), nn.ReLU(), nn.Linear(64, 7))
    optimizer = torch.optim.Adam(model.parameters())
    scheduler = torch.optim.lr_scheduler.OneCycleLR(optimizer, 1e-2, epochs=EPOCHS, steps_per_epoch=len(dataset) // BATCH)
    for epoch in range(EPOCHS):
        train_epoch(model, loader, optimizer, scheduler, epoch)
    torch.save(model.state_dict(), "pets.pt")


if __name__ == "__main__":
    main()
