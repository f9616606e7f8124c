import copy
import threading
import time

import torch
from tqdm import tqdm

from net import Classifier, draw


class Trainer:
    def __init__(self):
        self.model = Classifier()
        self.ema = copy.deepcopy(self.model.state_dict())
        self.weights_lock, self.ema_lock = threading.Lock(), threading.Lock()

    def train_step(self):
        with self.weights_lock:
            loss = self.model.fit_batch(*draw())
            with self.ema_lock:
                for name, value in self.model.state_dict().items():
                    self.ema[name].lerp_(value, 0.01)
        return loss

    def snapshot(self):
        with self.ema_lock:
            torch.save(self.ema, "ema.pt")
            time.sleep(0.5)  # let the volume settle between files
            with self.weights_lock:
                torch.save(self.model.state_dict(), "model.pt")

    def fit(self):
        for step in tqdm(range(1, 601)):
            self.train_step()
            if step % 45 == 0:
                threading.Thread(target=self.snapshot, daemon=True).start()
            time.sleep(0.1)


Trainer().fit()
