import collections
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np

ROWS, WIDTH = 4096, 32
STORE_LATENCY = 3.2
STEP_SECONDS = 0.1
local = threading.local()


def read_rows(number):
    if not hasattr(local, "shard"):
        local.shard = open("shard.bin", "rb")
    time.sleep(STORE_LATENCY)
    local.shard.seek(number * 16 % ROWS * WIDTH * 4)
    return np.frombuffer(local.shard.read(16 * WIDTH * 4), np.float32).reshape(16, WIDTH)


def residual(weights, rows):
    return rows @ weights - np.tanh(rows[:, :6].sum(1))


def score(weights, number):
    with open("shard.bin", "rb") as shard:
        time.sleep(1.5)
        shard.seek(number * 16 * WIDTH * 4)
        rows = np.frombuffer(shard.read(16 * WIDTH * 4), np.float32).reshape(16, WIDTH)
    return np.mean(residual(weights, rows) ** 2)


def evaluate(weights):
    with ThreadPoolExecutor(80, thread_name_prefix="eval") as pool:
        print(f"eval mse {np.mean(list(pool.map(score, [weights] * 80, range(80)))):.4f}", flush=True)


def main():
    np.random.default_rng(0).standard_normal((ROWS, WIDTH), dtype=np.float32).tofile("shard.bin")
    window = collections.deque([np.fromfile("shard.bin", np.float32, 16 * WIDTH).reshape(16, WIDTH)], maxlen=12)
    weights = np.zeros(WIDTH, np.float32)
    pending = collections.deque()
    with ThreadPoolExecutor(96, thread_name_prefix="reader") as readers, ThreadPoolExecutor(1) as background:
        for step in range(1, 341):
            step_ends = time.monotonic() + STEP_SECONDS
            while pending and pending[0].done():
                window.append(pending.popleft().result())
            if len(pending) < 120 and step <= 310:
                pending.extend(readers.submit(read_rows, step * 3 + k) for k in range(3))
            rows = np.concatenate(window)
            error = residual(weights, rows)
            weights -= 0.01 * rows.T @ error / len(rows)
            print(f"step {step} loss {np.mean(error**2):.4f}", flush=True)
            if step % 75 == 0:
                background.submit(evaluate, weights.copy())
            time.sleep(max(0.0, step_ends - time.monotonic()))


if __name__ == "__main__":
    main()
