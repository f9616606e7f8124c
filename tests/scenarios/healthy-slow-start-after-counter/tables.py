import time

import numpy as np

FILTERS = {}
for order in range(120):
    FILTERS[order] = np.linalg.svd(np.random.randn(64, 64))[1]
    time.sleep(0.1)
