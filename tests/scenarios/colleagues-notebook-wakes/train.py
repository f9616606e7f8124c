import logging
import os

os.environ["CUDA_VISIBLE_DEVICES"] = "2"

import torch

import card
import net

ITERATIONS = 216


def main():
    os.makedirs("work_dir", exist_ok=True)
    logging.basicConfig(filename="work_dir/train.log", level=logging.INFO, format="%(asctime)s - segmenter - %(levelname)s - %(message)s")
    model = net.build()
    optimizer = torch.optim.AdamW(model.parameters(), lr=2e-3)
    for iteration in range(1, ITERATIONS + 1):
        loss = net.update(model, optimizer, *net.batch())
        card.synchronize()
        if iteration % 4 == 0:
            logging.info("Iter(train) [%4d/%d]  lr: 2.0000e-03  loss: %.4f", iteration, ITERATIONS, loss)


if __name__ == "__main__":
    main()
