import random


class Replay:
    def __init__(self, capacity):
        self.capacity = capacity
        self.priorities = []
        self.actions = []

    def add(self, action, priority):
        if len(self.priorities) < self.capacity:
            self.priorities.append(priority)
            self.actions.append(action)
        else:
            slot = self.least_useful()
            self.priorities[slot], self.actions[slot] = priority, action

    def least_useful(self):
        slot, lowest = 0, float("inf")
        for index, priority in enumerate(self.priorities):
            if abs(priority) ** 0.6 < lowest:
                slot, lowest = index, abs(priority) ** 0.6
        return slot

    def sample(self, count):
        return random.choices(self.actions, k=count)
