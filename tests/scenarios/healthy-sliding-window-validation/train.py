import torch
from tqdm import tqdm

import card
import net


@torch.no_grad()
def score(model):
    scores = []
    for _ in tqdm(range(15), desc="Validation DataLoader 0", leave=False):
        inputs, labels = net.batch(256)
        scores.append((model(inputs).argmax(1) == labels).float().mean().item())
        card.synchronize(0.5)
    return sum(scores) / len(scores)


def main():
    model = net.build()
    optimizer = torch.optim.Adam(model.parameters(), lr=2e-3)
    for epoch in range(2):
        with tqdm(total=82, desc=f"Epoch {epoch}") as bar:
            for _ in range(82):
                loss = net.update(model, optimizer, *net.batch())
                card.synchronize()
                bar.set_postfix(train_loss=f"{loss:.3f}", refresh=False)
                bar.update()
            bar.set_postfix(train_loss=f"{loss:.3f}", val_dice=f"{score(model):.3f}")


if __name__ == "__main__":
    main()
