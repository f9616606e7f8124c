import math, os, sys, time
import numpy as np

def save(step):
    np.save(f"ckpt/{step}.npy", np.ones(100_000))


def main():
    for step in range(1, 41):
        loss = 0.3 + 2 * math.exp(-step / 30)
        if step % 5 == 0:
            save(step)
        print(f"step {step} loss {loss:.4f}", flush=True)
        time.sleep(0.08)


if __name__ == "__main__":
    main()
