import math, os, sys, time
import traceback

def upload():
    try:
        raise OSError(28, "No space left on device", "remote://runs")
    except OSError:
        traceback.print_exc()


def main():
    for step in range(1, 76):
        loss = 0.3 + 2 * math.exp(-step / 30)
        if step % 25 == 0:
            upload()
        print(f"step {step} loss {loss:.4f}", flush=True)
        time.sleep(0.08)
    upload()


if __name__ == "__main__":
    main()
