import random

from tqdm import tqdm

import card
from model import Model


def plan(pools=8):
    rng = random.Random(11)
    lengths = []
    for _ in range(pools):
        lengths += sorted((min(600, 70 + int(rng.expovariate(1 / 190))) for _ in range(34)), reverse=True)
    return lengths


def main():
    model = Model()
    for step, length in enumerate(tqdm(plan()), 1):
        loss = model.update(*model.batch(length))
        card.synchronize(length / 2000)
        if step % 25 == 0:
            tqdm.write(str({"loss": round(loss, 4), "learning_rate": 0.01, "epoch": round(step / 272, 2)}))


if __name__ == "__main__":
    main()
