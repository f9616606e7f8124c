import math, os, sys, time
import resource
resource.setrlimit(resource.RLIMIT_NOFILE, (64, 64))
shards = []

def load(i):
    try:
        shards.append(open(__file__))
    except OSError:
        raise RuntimeError(f"cannot read shard {i}") from None


def main():
    for step in range(1, 41):
        loss = 0.3 + 2 * math.exp(-step / 30)
        load(2 * step)
        load(2 * step + 1)
        print(f"step {step} loss {loss:.4f}", flush=True)
        time.sleep(0.08)


if __name__ == "__main__":
    main()
