import multiprocessing as mp

import numpy as np

FRICTION = {0: 0.9, 1: 0.8, 2: 0.7}


def work(remote, frames_per_level):
    state, frames = np.zeros(16), 0
    while True:
        action = remote.recv()
        frames += 1
        state = FRICTION[frames // frames_per_level] * state + 0.3 * np.random.randn(16) + 0.01 * action
        remote.send(state)


class VecEnv:
    def __init__(self, schedules):
        self.remotes, self.work_remotes = zip(*[mp.Pipe() for _ in schedules])
        self.processes = [mp.Process(target=work, args=pair, daemon=True) for pair in zip(self.work_remotes, schedules)]
        for process in self.processes:
            process.start()

    def step_async(self, actions):
        for remote, action in zip(self.remotes, actions):
            remote.send(action)

    def step_wait(self):
        return np.stack([remote.recv() for remote in self.remotes])
