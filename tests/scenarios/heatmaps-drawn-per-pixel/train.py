import torch
from torch import nn
from tqdm import tqdm

import card
from poses import SIZE, Poses


def main():
    loader = torch.utils.data.DataLoader(Poses(), batch_size=8, shuffle=True, num_workers=1)
    model = nn.Sequential(nn.Linear(2, 32), nn.ReLU(), nn.Linear(32, SIZE * SIZE))
    optimizer = torch.optim.Adam(model.parameters(), lr=1e-3)
    for epoch in range(5):
        bar = tqdm(loader, desc=f"epoch {epoch}", leave=False)
        for joints, heatmaps in bar:
            loss = nn.functional.mse_loss(model(joints), heatmaps)
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
            card.synchronize()
            bar.set_postfix(loss=loss.item(), refresh=False)


if __name__ == "__main__":
    main()
