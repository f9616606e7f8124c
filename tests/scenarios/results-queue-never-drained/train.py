import logging
import time

import torch

from service import TrainingService

log = logging.getLogger("agent")
CONTEXT = 64
ROLLOUT_SECONDS = 0.4


def gather_trajectories(round_number):
    time.sleep(ROLLOUT_SECONDS)
    tokens = 8 * CONTEXT + 4 * round_number
    return torch.randn(tokens // CONTEXT, CONTEXT, 32)


def main():
    logging.basicConfig(level=logging.INFO, format="%(asctime)s %(levelname)s %(name)s: %(message)s")
    service = TrainingService()
    step = 0
    for round_number in range(100):
        for result in service.train(gather_trajectories(round_number)):
            step += 1
            log.info("round %d step %d loss=%.4f", round_number, step, result["loss"])


if __name__ == "__main__":
    main()
