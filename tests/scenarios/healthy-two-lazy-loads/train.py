import functools
import logging
import time

import torch
from torch import nn

STEP_SECONDS = 0.1
DISTIL_FROM = 220
log = logging.getLogger("student")


@functools.cache
def reference_set():
    log.info("loading the reference set")
    return torch.rand(160_000, 256)


@functools.cache
def teacher_logits():
    log.info("loading the teacher's logits")
    return torch.rand(450_000, 100)


def main():
    logging.basicConfig(level=logging.INFO, format="[%(asctime)s] %(name)s: %(message)s")
    model = nn.Sequential(nn.Linear(256, 128), nn.ReLU(), nn.Linear(128, 100))
    optimizer = torch.optim.AdamW(model.parameters(), lr=2e-3)
    for step in range(1, 351):
        step_ends = time.monotonic() + STEP_SECONDS
        x = torch.rand(64, 256)
        logits = model(x - 0.5)
        loss = nn.functional.cross_entropy(logits, x[:, :100].argmax(1))
        if step >= DISTIL_FROM:
            soft = teacher_logits()[torch.randint(450_000, (64,))].softmax(1)
            loss = loss + 0.1 * nn.functional.cross_entropy(logits, soft)
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        log.info("step %d/350 loss %.4f", step, loss.item())
        if step % 100 == 0:
            with torch.no_grad():
                held_out = reference_set()[::100]
                accuracy = (model(held_out - 0.5).argmax(1) == held_out[:, :100].argmax(1)).float().mean()
            log.info("validation accuracy %.3f", accuracy)
        time.sleep(max(0.0, step_ends - time.monotonic()))


if __name__ == "__main__":
    main()
