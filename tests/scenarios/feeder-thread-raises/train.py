import math, os, sys, time
import queue, threading
q = queue.Queue(1)

def feed():
    for row in ["1.5"] * 25 + ["n/a"]:
        q.put(float(row))

threading.Thread(target=feed, daemon=True).start()


def main():
    for step in range(1, 41):
        loss = 0.3 + 2 * math.exp(-step / 30)
        q.get(timeout=1.5)
        print(f"step {step} loss {loss:.4f}", flush=True)
        time.sleep(0.08)


if __name__ == "__main__":
    main()
