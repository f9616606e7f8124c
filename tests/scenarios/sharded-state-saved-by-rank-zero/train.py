import time

import torch
import torch.distributed as dist
from torch import nn
from torch.nn.parallel import DistributedDataParallel
from tqdm import tqdm

import launcher
from optim import ShardedMomentum

STEP_SECONDS = 0.1
STEPS, SAVE_EVERY = 400, 100


def save_checkpoint(model, optimizer, step):
    torch.save({"model": model.module.state_dict(), "optimizer": optimizer.state_dict()}, f"step={step}.ckpt")


def fit():
    is_global_zero = dist.get_rank() == 0
    model = DistributedDataParallel(nn.Sequential(nn.Linear(40, 64), nn.Tanh(), nn.Linear(64, 5)))
    optimizer = ShardedMomentum(model.parameters(), lr=0.01)
    bar = tqdm(range(1, STEPS + 1), desc="Epoch 0", disable=not is_global_zero)
    for step in bar:
        began = time.monotonic()
        inputs = torch.randn(32, 40)
        loss = nn.functional.cross_entropy(model(inputs), inputs[:, :5].argmax(1))
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        bar.set_postfix(train_loss=f"{loss.item():.3f}", refresh=False)
        if is_global_zero and step % SAVE_EVERY == 0:
            save_checkpoint(model, optimizer, step)
        time.sleep(max(0.0, began + STEP_SECONDS - time.monotonic()))


if __name__ == "__main__":
    children = launcher.launch(devices=2)
    fit()
    launcher.teardown(children)
