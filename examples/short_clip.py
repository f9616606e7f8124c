"""A training loop that hangs: one clip is too short for two crops that are far enough apart.

trainwatch run --preset quick -- python examples/short_clip.py
"""

import random
import time

WINDOW = 96
CLIP_FRAMES = [400] * 83 + [180] + [400] * 16


def pick_offsets(index, n_frames):
    first = second = 0
    while abs(first - second) < WINDOW:
        first, second = random.randint(0, n_frames - WINDOW), random.randint(0, n_frames - WINDOW)
    return first, second


def main():
    for index, n_frames in enumerate(CLIP_FRAMES):
        pick_offsets(index, n_frames)
        time.sleep(0.1)  # stands for the model
        if index % 5 == 0:
            print(f"step {index} loss {2 / (index + 1):.3f}")


if __name__ == "__main__":
    main()
