import time

from tqdm import tqdm

from net import Classifier, draw

shards = []
for _ in tqdm(range(20), desc="Loading checkpoint shards"):
    shards.append(draw())
    time.sleep(0.1)

import tables  # noqa: E402

model = Classifier()
for step in range(1, 41):
    print(f"step {step} loss {model.fit_batch(*shards[step % 20]):.4f} filters {len(tables.FILTERS)}", flush=True)
    time.sleep(0.1)
