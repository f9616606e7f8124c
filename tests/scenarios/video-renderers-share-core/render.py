import os
import sys
import time
import zlib

import numpy as np


def main(camera):
    parent, ends = os.getppid(), time.monotonic() + 24
    rng = np.random.default_rng(camera)
    while os.getppid() == parent and time.monotonic() < ends:
        frame = rng.integers(0, 32, (240, 320, 3), dtype=np.uint8)
        zlib.compress(frame.tobytes(), 6)


if __name__ == "__main__":
    main(int(sys.argv[1]))
