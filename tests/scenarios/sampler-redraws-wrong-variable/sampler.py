import random
from multiprocessing import Process, Queue

import numpy as np


def sample(histories, uid, maxlen):
    while len(histories[uid]) <= 1:
        user = random.randrange(len(histories))
    items = histories[uid][-maxlen - 1:]
    sequence = np.zeros(maxlen, dtype=np.int64)
    sequence[maxlen - len(items) + 1:] = items[:-1]
    return sequence, items[-1]


def produce(histories, batch_size, maxlen, out):
    position = 0
    while True:
        rows = [sample(histories, (position + k) % len(histories), maxlen) for k in range(batch_size)]
        position += batch_size
        out.put((np.stack([row[0] for row in rows]), np.array([row[1] for row in rows])))


class BatchSampler:
    def __init__(self, histories, batch_size, maxlen):
        self.queue = Queue(maxsize=10)
        self.process = Process(target=produce, args=(histories, batch_size, maxlen, self.queue), daemon=True)
        self.process.start()

    def next_batch(self):
        return self.queue.get()
