import logging
import time

from audio import load_batches
from model import Model

STEP_SECONDS = 0.1


def train_step(model, frames):
    ends = time.monotonic() + STEP_SECONDS
    loss = model.update(frames, frames @ model.truth + model.rng.normal(size=len(frames)))
    time.sleep(max(0, ends - time.monotonic()))
    return loss


def main():
    logging.basicConfig(level=logging.INFO, format="%(asctime)s | %(levelname)s | train | %(message)s")
    model = Model()
    for step, frames in enumerate(load_batches(), 1):
        loss = train_step(model, frames)
        if step % 2 == 0:
            logging.info("step %d | loss %.4f", step, loss)


if __name__ == "__main__":
    main()
