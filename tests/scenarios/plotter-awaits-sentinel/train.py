import multiprocessing as mp
import time

import torch
from tqdm import trange

from net import Classifier, draw
from plots import draw_curves


def main():
    points = mp.Queue()
    mp.Process(target=draw_curves, args=(points,), name="plotter").start()
    model = Classifier()
    bar = trange(50, desc="train")
    for step in bar:
        loss = model.fit_batch(*draw())
        bar.set_postfix(loss=loss)
        points.put((step, loss))
        time.sleep(0.1)
    torch.save(model.state_dict(), "final.pt")
    print("Done.", flush=True)


if __name__ == "__main__":
    main()
