import queue
import threading
import time

import torch
from torch import nn

MICRO_BATCH = 2


class TrainingService:
    def __init__(self):
        self.model = nn.Sequential(nn.Linear(32, 64), nn.GELU(), nn.Linear(64, 1))
        self.optimizer = torch.optim.AdamW(self.model.parameters(), lr=1e-3)
        self.inputs, self.results = queue.Queue(), queue.Queue()
        threading.Thread(target=self.trainer_loop, name="trainer", daemon=True).start()

    def trainer_loop(self):
        while True:
            sequences = self.inputs.get()
            began = time.monotonic()
            loss = nn.functional.mse_loss(self.model(sequences), sequences[..., :3].sum(-1, keepdim=True))
            self.optimizer.zero_grad()
            loss.backward()
            self.optimizer.step()
            time.sleep(max(0.0, began + 0.1 - time.monotonic()))
            self.results.put({"loss": loss.item()})

    def train(self, packed):
        self.results.join()
        for micro_batch in packed.split(MICRO_BATCH):
            self.inputs.put(micro_batch)
        for _ in range(len(packed) // MICRO_BATCH):
            yield self.results.get()
            self.results.task_done()
