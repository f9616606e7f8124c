"""Whole days of a job's memory, as the sensors would record them under the default preset."""

import math
import random

from simulation import MAIN, Simulation

from trainwatch.model import records
from trainwatch.model.holdings import Headroom, Held

MB, GB, MINUTE, HOUR, DAY = 10**6, 10**9, 60, 3600, 86400
READING_S = 4
STEP_S = 0.5


class Machine(Simulation):
    """One process that trains. Each of `memory`, `disk` and `files` is a function of the time."""

    def __init__(self, memory, total=32 * GB, disk=lambda t: 100 * GB, files=lambda t: 20, **options):
        super().__init__(**options)
        self.memory, self.disk, self.files, self.total = memory, disk, files, total
        self.neighbour = self.stalled_s = lambda t: 0
        self.trains_from = 0
        self._written = self._used = 0
        info = records.ProcessInfo(MAIN, 0, 1, MAIN, "python", ("python", "train.py"), True, "torch")
        self.feed(records.Sample([records.Usage(MAIN, "R", 0, GB, 1)], [info]))

    def run(self, seconds, until=lambda: False):
        ends = self.t + seconds
        while self.t < ends and not until():
            self.t += READING_S
            if self.t > self.trains_from:
                self.feed(records.Steps({MAIN: int((self.t - self.trains_from) / STEP_S)}))
            self.read()
        return self

    def read(self):
        private, used = int(self.memory(self.t)), int(self.disk(self.t))
        self._written, self._used = self._written + max(0, used - self._used), used
        self.feed(records.Resources([records.Space("/job", 2000 * GB - used, 2000 * GB)]))
        room = max(0, self.total - private - int(self.neighbour(self.t)))
        held = Held(MAIN, private, 0, private + GB, 8, int(self.files(self.t)), 1024, self._written)
        self.feed(records.Holdings([held], Headroom(None, self.total, room, 0, self.stalled_s(self.t))))


def noisy(seed, size=30 * MB):
    rng = random.Random(seed)
    return lambda: rng.gauss(0, size)


def healthy_day(seed):
    """Noise, a warm-up, a slow drift, a sawtooth, checkpoints and a jump, each of a size and pace of its own."""
    rng = random.Random(seed)

    def between(low, high):
        return math.exp(rng.uniform(math.log(low), math.log(high)))

    total = rng.choice([16, 32, 64, 256]) * GB
    base, noise = between(0.05, 0.4) * total, noisy(seed, between(2 * MB, 200 * MB))
    cache, cache_s = between(0.002, 0.1) * total, between(10, 15 * MINUTE)
    tooth, tooth_s = between(0.002, 0.06) * total, between(30, 2 * HOUR)
    spike, spike_s, checkpoint_s = between(0.005, 0.15) * total, between(4, 90), between(10 * MINUTE, 3 * HOUR)
    jump, jump_at = between(0.005, 0.1) * total, rng.uniform(0, DAY)
    drift, drift_s = between(5 * MB, 100 * MB), between(HOUR, DAY)
    checkpoint, kept = between(50 * MB, 20 * GB), rng.choice([1, 3, 10, 50])

    def memory(t):
        saving = t > checkpoint_s and t % checkpoint_s < spike_s
        level = (
            base + cache * (1 - math.exp(-t / cache_s)) + jump * (t > jump_at) + drift * math.sin(t / drift_s * 6.28)
        )
        return level + tooth * (t % tooth_s) / tooth_s + spike * saving + noise()

    def disk(t):
        return 200 * GB + checkpoint * min(t // checkpoint_s, kept + (t % checkpoint_s < spike_s)) + 2000 * t

    return Machine(memory, total, disk, files=lambda t: 30 + 40 * (t % tooth_s > 10))
