import logging

import torch

import card
import net

IMAGES = 3456
SCHEDULE = {1: (160, 64), 4: (224, 64), 6: (224, 128)}


def main():
    logging.basicConfig(level=logging.INFO, format="[%(asctime)s] %(message)s", datefmt="%H:%M:%S")
    model = net.build()
    optimizer = torch.optim.SGD(model.parameters(), lr=0.05)
    for epoch in range(1, 8):
        if epoch in SCHEDULE:
            size, batch = SCHEDULE[epoch]
            logging.info("Epoch %d: image size %dx%d, batch size %d", epoch, size, size, batch)
        steps = IMAGES // batch
        for step in range(1, steps + 1):
            loss = net.update(model, optimizer, *net.batch(batch))
            card.synchronize(0.052 * (size / 160) ** 2 * batch / 64)
            if step % 5 == 0:
                logging.info("Train: epoch %d [%d/%d] loss: %.4f", epoch, step, steps, loss)


if __name__ == "__main__":
    main()
