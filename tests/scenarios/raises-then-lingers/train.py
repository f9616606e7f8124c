import math, os, sys, time
import threading

def beat():
    for _ in range(60):
        time.sleep(1)

def restore():
    return open("ema/latest.bin", "rb").read()

threading.Thread(target=beat).start()


def main():
    for step in range(1, 41):
        loss = 0.3 + 2 * math.exp(-step / 30)
        if step == 25:
            restore()
        print(f"step {step} loss {loss:.4f}", flush=True)
        time.sleep(0.08)


if __name__ == "__main__":
    main()
