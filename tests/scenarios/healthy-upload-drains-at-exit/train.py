import time

import numpy as np

from artifacts import Uploader
from linear import Regressor, draw

uploader, model = Uploader(), Regressor()
uploader.start()
for step in range(1, 51):
    print(f"step {step}/50 loss {model.update(*draw()):.4f}", flush=True)
    np.save(f"pred{step}.npy", draw(1000)[0] @ np.diag(model.weights))
    uploader.pending.put(f"pred{step}.npy")
    time.sleep(0.1)
uploader.pending.put(None)
print("Training complete", flush=True)
