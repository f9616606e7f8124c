import multiprocessing as mp
import time

import numpy as np

import sim
from linear import Regressor

if __name__ == "__main__":
    context = mp.get_context("spawn")
    pipes = []
    for gain in (0.9, 1.2, 0.95):
        ours, theirs = context.Pipe()
        context.Process(target=sim.serve, args=(theirs, gain), daemon=True).start()
        pipes.append(ours)
    critic = Regressor()
    for update in range(1, 1001):
        for pipe in pipes:
            pipe.send(np.random.randn())
        states = np.stack([pipe.recv() for pipe in pipes])
        loss = critic.update(states, states[:, 0])
        print(f"update {update}/1000 value_loss={loss:.4f}", flush=True)
        time.sleep(0.1)
