import subprocess
import sys
import time

import torch

from net import Classifier, draw


def save(state, path):
    with subprocess.Popen([sys.executable, "put.py", path], stdin=subprocess.PIPE) as copier:
        torch.save(state, copier.stdin)


model, table = Classifier(), torch.randn(4096, 1024)
for step in range(1, 71):
    print(f"global_step={step} loss={model.fit_batch(*draw()):.4f}", flush=True)
    time.sleep(0.1)
    if step == 50:
        save({"model": model.state_dict(), "table": table}, "step50.pt")
