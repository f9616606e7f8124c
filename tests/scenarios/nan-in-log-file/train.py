import math, os, sys, time
import json
import numpy as np
log = open("metrics.jsonl", "w", buffering=1)


def main():
    for step in range(1, 161):
        loss = 0.3 + 2 * math.exp(-step / 30)
        loss += 0.01 * float(np.sqrt(30.0 - step))
        log.write(json.dumps({"step": step, "train/loss": loss}) + "\n")
        time.sleep(0.08)


if __name__ == "__main__":
    main()
