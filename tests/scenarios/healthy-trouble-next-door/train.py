import argparse
import os

import card
from model import Model


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("--gpu", default="0")
    os.environ["CUDA_VISIBLE_DEVICES"] = parser.parse_args().gpu
    model = Model()
    for step in range(1, 301):
        loss = model.update(*model.batch())
        card.synchronize()
        if step % 5 == 0:
            print(f"INFO:trainer:loss = {loss:.5f}, step = {step}", flush=True)


if __name__ == "__main__":
    main()
