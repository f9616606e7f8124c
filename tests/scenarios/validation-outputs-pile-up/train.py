import time

import torch
from tqdm import trange

from module import CLASSES, Segmenter

STEP_SECONDS = 0.1


def batch():
    images = torch.rand(6, 3, 32, 32)
    return images, (images[:, 0] * CLASSES).long().clamp(max=CLASSES - 1)


def main():
    model = Segmenter()
    optimizer = torch.optim.AdamW(model.parameters(), lr=1e-2)
    for epoch in range(13):
        bar = trange(26, desc=f"Epoch {epoch}", ncols=90)
        for _ in bar:
            step_ends = time.monotonic() + STEP_SECONDS
            loss = model.training_step(*batch())
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
            bar.set_postfix(loss=f"{loss.item():.3f}", refresh=False)
            time.sleep(max(0.0, step_ends - time.monotonic()))
        for _ in trange(4, desc="Validation", ncols=90, leave=False):
            step_ends = time.monotonic() + STEP_SECONDS
            model.validation_step(*batch())
            time.sleep(max(0.0, step_ends - time.monotonic()))
        print(f"epoch {epoch} val_acc {model.on_validation_epoch_end():.3f}", flush=True)


if __name__ == "__main__":
    main()
