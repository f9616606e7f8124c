import fcntl
from contextlib import contextmanager
from pathlib import Path

import torch

ROOT = Path("checkpoints")


@contextmanager
def exclusive():
    ROOT.mkdir(exist_ok=True)
    with open(ROOT / ".lock", "w") as handle:
        fcntl.flock(handle, fcntl.LOCK_EX)
        yield


def prune(keep):
    with exclusive():
        for path in sorted(ROOT.glob("*.pt"))[:-keep]:
            path.unlink()


def save(model, epoch, keep=2):
    with exclusive():
        torch.save(model.state_dict(), ROOT / f"{epoch:03d}.pt")
        if len(list(ROOT.glob("*.pt"))) > keep:
            prune(keep)
