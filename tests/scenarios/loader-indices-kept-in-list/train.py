import time

import torch
from torch import nn
from torch.utils.data import DataLoader, Dataset

STEPS, WARMUP, BATCH = 560, 120, 16


class Records(Dataset):
    def __len__(self):
        return STEPS * BATCH

    def __getitem__(self, index):
        x = torch.randn(24)
        return {"index": index, "x": x, "label": int(x[:4].argmax())}


def main():
    model = nn.Sequential(nn.Linear(24, 48), nn.ReLU(), nn.Linear(48, 4))
    optimizer = torch.optim.Adam(model.parameters(), lr=1e-3)
    history = []
    for step, batch in enumerate(DataLoader(Records(), batch_size=BATCH, shuffle=True, num_workers=2), 1):
        began = time.monotonic()
        losses = nn.functional.cross_entropy(model(batch["x"]), batch["label"], reduction="none")
        optimizer.zero_grad()
        losses.mean().backward()
        optimizer.step()
        if step > WARMUP:
            history.append((batch["index"], batch["label"], losses.detach()))
        time.sleep(max(0.0, began + 0.1 - time.monotonic()))
    torch.save([torch.cat(column) for column in zip(*history)], "sample_losses.pt")


if __name__ == "__main__":
    main()
