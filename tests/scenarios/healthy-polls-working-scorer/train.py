import subprocess
import sys
import time

import numpy as np

from linear import Regressor, draw


def official_score(model):
    np.save("weights.npy", model.weights)
    scorer = subprocess.Popen([sys.executable, "score.py"])
    while scorer.poll() is None:
        print("waiting for the scorer...", flush=True)
        time.sleep(1)


model = Regressor()
for step in range(1, 76):
    print(f"step {step} loss {model.update(*draw()):.4f}", flush=True)
    time.sleep(0.1)
    if step == 50:
        official_score(model)
