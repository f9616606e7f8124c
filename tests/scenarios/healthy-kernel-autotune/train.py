import time

from tqdm import trange

from linear import Regressor, draw
from tune import autotune

model = Regressor()
for step in trange(80):
    if step == 50:
        block = autotune(budget=10)
    model.update(*draw(32 if step < 50 else 64))
    time.sleep(0.1)
