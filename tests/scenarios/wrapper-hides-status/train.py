import math, os, sys, time

def label(i):
    return {0: "cat", 1: "dog"}[i // 12]


def main():
    for step in range(1, 41):
        loss = 0.3 + 2 * math.exp(-step / 30)
        label(step)
        print(f"step {step} loss {loss:.4f}", flush=True)
        time.sleep(0.08)


if __name__ == "__main__":
    main()
