"""Each sample parses the whole file of labels again, so the model waits for its data."""

import json
from pathlib import Path

import torch
import torch.nn.functional as F
from torch.utils.data import DataLoader, Dataset
from tqdm import tqdm

LABELS = Path("labels.json")


class Photos(Dataset):
    def __len__(self):
        return 8000

    def __getitem__(self, index):
        label = json.loads(LABELS.read_text())[f"photo-{index}.jpg"]
        return torch.randn(3, 32, 32) + label / 10, label


def main():
    LABELS.write_text(json.dumps({f"photo-{index}.jpg": index % 10 for index in range(8000)}))
    model = torch.nn.Sequential(
        torch.nn.Conv2d(3, 32, 3), torch.nn.ReLU(), torch.nn.Flatten(), torch.nn.Linear(32 * 30 * 30, 10)
    )
    optimizer = torch.optim.Adam(model.parameters(), lr=1e-4)
    loader = DataLoader(Photos(), batch_size=32, shuffle=True)
    for epoch in range(1, 9):
        bar = tqdm(loader, desc=f"Epoch {epoch}/8")
        for photos, labels in bar:
            loss = F.cross_entropy(model(photos), labels)
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
            bar.set_postfix(loss=loss.item(), refresh=False)


main()
