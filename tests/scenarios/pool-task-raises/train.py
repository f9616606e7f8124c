import math, os, sys, time
from concurrent.futures import ProcessPoolExecutor

def weight(n):
    return 1 / (25 - n)

pool = ProcessPoolExecutor(2)


def main():
    for step in range(1, 41):
        loss = 0.3 + 2 * math.exp(-step / 30)
        pool.submit(weight, step).result()
        print(f"step {step} loss {loss:.4f}", flush=True)
        time.sleep(0.08)


if __name__ == "__main__":
    main()
