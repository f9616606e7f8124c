import json
import time

import numpy as np

weights = np.load("weights.npy")
with open("scores.jsonl", "w", buffering=1) as out:
    for case in range(100):
        x = np.random.randn(4000, 16)
        print(json.dumps({"id": f"case-{case}", "error": float(np.abs(x @ weights - x.sum(1)).mean())}), file=out)
        time.sleep(0.1)
