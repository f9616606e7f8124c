import os
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np

from linear import Regressor, draw
from mirror import mirror

os.makedirs("ckpt", exist_ok=True)
background = ThreadPoolExecutor(2)
syncing = background.submit(mirror, "ckpt", "backup")
model = Regressor()
for epoch in range(1, 6):
    for batch in range(1, 11):
        print(f"Epoch [{epoch}/5] Batch [{batch}/10] Loss: {model.update(*draw()):.4f}")
        time.sleep(0.1)
    np.save(f"ckpt/epoch{epoch}.npy", model.weights)
syncing.cancel()
background.shutdown(wait=False, cancel_futures=True)
print("Training finished")
