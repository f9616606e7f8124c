import shutil
import time
from pathlib import Path

import torch
from torch import nn

OUT = Path("ckpt")
SAVE_STEPS, SAVE_TOTAL_LIMIT = 20, 3
STEP_SECONDS = 0.1


def save(model, optimizer, step):
    partial = OUT / f"tmp-checkpoint-{step:05d}"
    partial.mkdir()
    torch.save(model.state_dict(), partial / "model.pt")
    torch.save(optimizer.state_dict(), partial / "optimizer.pt")
    partial.rename(OUT / f"checkpoint-{step:05d}")
    for old in sorted(OUT.glob("checkpoint-*"))[:-SAVE_TOTAL_LIMIT]:
        print(f"Deleting older checkpoint {old}", flush=True)
        shutil.rmtree(old)


def main():
    model = nn.Sequential(nn.Linear(600, 2080), nn.GELU(), nn.Linear(2080, 600))
    optimizer = torch.optim.AdamW(model.parameters(), lr=2e-4)
    for step in range(1, 341):
        step_ends = time.monotonic() + STEP_SECONDS
        x = torch.randn(8, 600)
        loss = nn.functional.mse_loss(model(nn.functional.dropout(x, 0.2)), x)
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        print(f"step {step}/340 - loss: {loss.item():.4f}", flush=True)
        if step % SAVE_STEPS == 0:
            save(model, optimizer, step)
        time.sleep(max(0.0, step_ends - time.monotonic()))


if __name__ == "__main__":
    main()
