import time

import torch
from torch import nn

from checkpointing import AsyncSaver

STEPS, SAVE_STEPS, EVAL_STEPS = 500, 50, 80


@torch.no_grad()
def evaluate(model):
    x = torch.randn(256, 20)
    return (model(x).argmax(1) == x[:, :5].argmax(1)).float().numpy().mean()


def main():
    saver = AsyncSaver()
    model = nn.Sequential(nn.Linear(20, 64), nn.ReLU(), nn.Linear(64, 5))
    optimizer = torch.optim.AdamW(model.parameters(), lr=2e-3)
    state = {"best_metric": None}
    for step in range(1, STEPS + 1):
        began = time.monotonic()
        x = torch.randn(32, 20)
        loss = nn.functional.cross_entropy(model(x), x[:, :5].argmax(1))
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        state["global_step"] = step
        if step % 2 == 0:
            print(f"loss: {loss.item():.5f}, learning_rate: 0.002, global_step: {step}", flush=True)
        if step % EVAL_STEPS == 0:
            state["best_metric"] = max(evaluate(model), state["best_metric"] or 0)
        if step % SAVE_STEPS == 0:
            print(f"Saving model checkpoint to out/checkpoint-{step}", flush=True)
            saver.save(f"out/checkpoint-{step}", model, state)
        time.sleep(max(0.0, began + 0.1 - time.monotonic()))


if __name__ == "__main__":
    main()
