import random
import threading

import torch


class ReplayBuffer:
    def __init__(self, capacity):
        self.capacity = capacity
        self.items = []
        self.lock = threading.Lock()

    def evict(self, count):
        with self.lock:
            del self.items[:count]

    def add(self, transitions):
        with self.lock:
            if len(self.items) + len(transitions) > self.capacity:
                self.evict(len(transitions))
            self.items.extend(transitions)

    def sample(self, count):
        with self.lock:
            return torch.stack(random.choices(self.items, k=count))
