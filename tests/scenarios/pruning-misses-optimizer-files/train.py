import time
from pathlib import Path

import torch
from torch import nn

OUT = Path("checkpoints")
SAVE_EVERY, KEEP = 20, 2
STEP_SECONDS = 0.1


def save(model, optimizer, step):
    torch.save(model.state_dict(), OUT / f"model-{step:06d}.pt")
    torch.save(optimizer.state_dict(), OUT / f"optim-{step:06d}.pt")
    for old in sorted(OUT.glob("model-*.pt"))[:-KEEP]:
        old.unlink()
    print(f"saved step {step}, keeping the last {KEEP}", flush=True)


def main():
    model = nn.Sequential(nn.Linear(512, 2400), nn.GELU(), nn.Linear(2400, 512))
    optimizer = torch.optim.AdamW(model.parameters(), lr=2e-4)
    for step in range(1, 400):
        step_ends = time.monotonic() + STEP_SECONDS
        clean = torch.randn(8, 512)
        loss = nn.functional.mse_loss(model(clean + 0.5 * torch.randn_like(clean)), clean)
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        print({"step": step, "loss": round(loss.item(), 4)}, flush=True)
        if step % SAVE_EVERY == 0:
            save(model, optimizer, step)
        time.sleep(max(0.0, step_ends - time.monotonic()))


if __name__ == "__main__":
    main()
