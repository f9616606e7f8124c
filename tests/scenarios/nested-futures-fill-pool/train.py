import logging
import time

from clips import load_batch
from linear import Regressor

logging.basicConfig(filename="train.log", level=logging.INFO)
model = Regressor()
for step in range(600):
    x = load_batch(8 * step, size=2 + step // 25)
    logging.info("step=%d loss=%.4f", step, model.update(x, x[:, 0] + x[:, 1]))
    time.sleep(0.07)
