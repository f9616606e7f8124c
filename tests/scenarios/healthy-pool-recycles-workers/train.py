import collections
import functools
import multiprocessing
import time

import numpy as np

STEPS = 350
STEP_SECONDS = 0.1


@functools.cache
def scene(number):
    return np.random.default_rng(number).random((96, 96, 128), dtype=np.float32)


def render(number):
    rays = scene(number)[::8, ::8].reshape(-1, 128) - 0.5
    return rays, np.tanh(rays[:, :20].sum(1))


def main():
    weights = np.zeros(128, np.float32)
    with multiprocessing.get_context("fork").Pool(3, maxtasksperchild=17) as pool:
        pending = collections.deque(pool.apply_async(render, (n,)) for n in range(4))
        for step in range(1, STEPS + 1):
            step_ends = time.monotonic() + STEP_SECONDS
            rays, depth = pending.popleft().get()
            pending.append(pool.apply_async(render, (step + 3,)))
            error = rays @ weights - depth
            weights -= 0.2 * rays.T @ error / len(rays)
            print(f"it {step:4d}  loss {np.mean(error**2):.5f}", flush=True)
            time.sleep(max(0.0, step_ends - time.monotonic()))


if __name__ == "__main__":
    main()
