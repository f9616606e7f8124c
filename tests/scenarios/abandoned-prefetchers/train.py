import itertools
import logging
import time

import numpy as np

from prefetch import Background

STEPS_PER_EPOCH = 10
STEP_SECONDS = 0.1
TRUTH = np.linspace(-1, 1, 24)


def make_batch():
    rng = np.random.default_rng()
    x = rng.normal(size=(32, 24))
    return x, x @ TRUTH + rng.normal(size=32)


def main():
    logging.basicConfig(filename="train.log", level=logging.INFO, format="%(asctime)s %(message)s")
    weights = np.zeros(24)
    step = 0
    for epoch in range(1, 42):
        for x, y in itertools.islice(Background(make_batch), STEPS_PER_EPOCH):
            step_ends = time.monotonic() + STEP_SECONDS
            error = x @ weights - y
            weights -= 0.01 * x.T @ error / len(y)
            step += 1
            logging.info("epoch %d step %d loss %.4f", epoch, step, np.mean(error**2))
            time.sleep(max(0.0, step_ends - time.monotonic()))


if __name__ == "__main__":
    main()
