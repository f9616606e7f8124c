import sys

import numpy as np

MANIFEST = [{"seed": i, "version": 3 if i == 5 else 2} for i in range(60)]


def produce(batches):
    for shard in MANIFEST:
        if shard["version"] != 2:
            sys.exit(0)
        rng = np.random.default_rng(shard["seed"])
        for _ in range(10):
            batches.put(rng.normal(size=(32, 16)).astype("float32"))
    batches.put(None)
