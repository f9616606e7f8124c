import json
import multiprocessing
import os
import time

import numpy as np


def write_checkpoints(requests, busy):
    while True:
        folder, weights, state = requests.get()
        os.makedirs(folder, exist_ok=True)
        np.savez(os.path.join(folder, "weights.npz"), **weights)
        with open(os.path.join(folder, "trainer_state.json"), "w") as file:
            json.dump(state, file)
        busy.value = 0


class AsyncSaver:
    def __init__(self):
        self.requests = multiprocessing.Queue()
        self.busy = multiprocessing.Value("i", 0)
        self.process = multiprocessing.Process(target=write_checkpoints, args=(self.requests, self.busy), daemon=True)
        self.process.start()

    def save(self, folder, model, state):
        while self.busy.value:
            time.sleep(0.5)
        self.busy.value = 1
        weights = {name: tensor.numpy().copy() for name, tensor in model.state_dict().items()}
        self.requests.put((folder, weights, dict(state)))
