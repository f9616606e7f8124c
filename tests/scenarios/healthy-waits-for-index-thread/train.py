import time
from concurrent.futures import ThreadPoolExecutor

import torch

from net import Classifier, draw


@torch.no_grad()
def rebuild_index(model, blocks):
    index = torch.empty(blocks, 256, 4)
    for block in range(blocks):
        index[block] = model(draw(256)[0])
        time.sleep(0.08)
    return index


model = Classifier()
with ThreadPoolExecutor(2) as background:
    for step in range(1, 71):
        print(f"[{step}/70] loss {model.fit_batch(*draw()):.4f}", flush=True)
        time.sleep(0.1)
        if step == 50:
            index = background.submit(rebuild_index, model, 125).result()
