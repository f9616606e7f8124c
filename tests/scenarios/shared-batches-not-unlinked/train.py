import multiprocessing
import time
from multiprocessing import shared_memory

import numpy as np

SHAPE = (256, 1024)
STEPS = 410
STEP_SECONDS = 0.1


def produce(names):
    rng = np.random.default_rng(0)
    for _ in range(STEPS):
        block = shared_memory.SharedMemory(create=True, size=SHAPE[0] * SHAPE[1] * 4)
        np.ndarray(SHAPE, np.float32, block.buf)[:] = rng.standard_normal(SHAPE, dtype=np.float32)
        names.put(block.name)
        block.close()


def receive(names):
    block = shared_memory.SharedMemory(names.get())
    batch = np.ndarray(SHAPE, np.float32, block.buf).copy()
    block.close()
    return batch


def main():
    context = multiprocessing.get_context("spawn")
    names = context.Queue(4)
    producer = context.Process(target=produce, args=(names,), daemon=True)
    producer.start()
    weights = np.zeros(SHAPE[1], np.float32)
    for step in range(1, STEPS + 1):
        step_ends = time.monotonic() + STEP_SECONDS
        x = receive(names)
        error = x @ weights - np.tanh(x[:, :8].sum(1))
        weights -= 0.01 * x.T @ error / len(x)
        if step % 2 == 0:
            print(f"[{step}/{STEPS}] loss: {np.mean(error**2):.4f}", flush=True)
        time.sleep(max(0.0, step_ends - time.monotonic()))
    producer.join()


if __name__ == "__main__":
    main()
