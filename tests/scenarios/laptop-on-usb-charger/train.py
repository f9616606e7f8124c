import torch
from tqdm import tqdm

import card
import net

EPOCHS, BATCHES = 11, 25


def main():
    model = net.build()
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1, momentum=0.9)
    scheduler = torch.optim.lr_scheduler.MultiStepLR(optimizer, [7])
    for epoch in range(1, EPOCHS + 1):
        with tqdm(total=BATCHES, desc=f"Epoch {epoch}/{EPOCHS}", unit="batch", ncols=90) as bar:
            for _ in range(BATCHES):
                loss = net.update(model, optimizer, *net.batch())
                card.synchronize()
                bar.set_postfix(loss=f"{loss:.3f}", refresh=False)
                bar.update()
        before = scheduler.get_last_lr()
        scheduler.step()
        if scheduler.get_last_lr() != before:
            print(f"Adjusting learning rate to {scheduler.get_last_lr()[0]:.1e}", flush=True)


if __name__ == "__main__":
    main()
