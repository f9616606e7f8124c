import collections
import itertools
import random
import threading
import time

import numpy as np

from linear import Regressor

replay = collections.deque(maxlen=1000)


def act():
    for episode in itertools.count(1):
        replay.extend(np.random.randn(100, 16))
        if episode % 8 == 0:
            print(f"actor: return {random.gauss(20, 3):.1f}", flush=True)
        time.sleep(0.2)


def wait_for_experience(minimum):
    while len(replay) < minimum:
        time.sleep(0.05)


def learn(task, warmup, model):
    wait_for_experience(warmup)
    for update in range(1, 51):
        x = np.stack([replay[random.randrange(len(replay))] for _ in range(32)])
        print(f"{task}: update {update}/50 loss {model.update(x, x.sum(1)):.4f}", flush=True)
        time.sleep(0.1)


threading.Thread(target=act, name="actor", daemon=True).start()
critic = Regressor()
for name, warmup in {"reach": 100, "push": 1024}.items():
    learn(name, warmup, critic)
