import torch
from tqdm import trange

import card
import net


def main():
    model = net.build()
    optimizer = torch.optim.Adam(model.parameters(), lr=1e-3)
    bar = trange(40, desc="epochs", unit="epoch")
    for _ in bar:
        total = 0.0
        for _ in range(6):
            total += net.update(model, optimizer, *net.batch())
            card.synchronize()
        bar.set_postfix(loss=f"{total / 6:.4f}", refresh=False)


if __name__ == "__main__":
    main()
