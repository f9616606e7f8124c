"""Whole days of a job, as the sensors would record them under the default preset."""

import math
import random

from simulation import MAIN, Simulation

from trainwatch.model import records
from trainwatch.model.gpus import POWER_CAP, Gpu, GpuProcess
from trainwatch.model.usage import Headroom, ProcessUsage

MB, GB, MINUTE, HOUR, DAY = 10**6, 10**9, 60, 3600, 86400


def rtx_3090(**readings):
    healthy = {"busy_percent": 98, "clock_mhz": 1755, "reasons": POWER_CAP, "power_w": 342, "temperature_c": 71}
    healthy |= {"used_bytes": 15 * GB, "processes": (GpuProcess(MAIN, 14 * GB),)}
    fixed = {"total_bytes": 24 * GB, "max_clock_mhz": 2100, "power_limit_w": 350, "temperature_limit_c": 93}
    return Gpu("GPU-5e1f", "NVIDIA GeForce RTX 3090", 0, **fixed | healthy | readings)


class Machine(Simulation):
    """One process that trains. What it is given are functions of the time; `step_s` is asked once for each step."""

    def __init__(
        self,
        memory=lambda t: 4 * GB,
        total=32 * GB,
        disk=lambda t: 100 * GB,
        step_s=lambda t: 0.5,
        gpu=None,
        **options,
    ):
        super().__init__(**options)
        self.memory, self.total, self.disk, self.step_s, self.gpu = memory, total, disk, step_s, gpu
        self.neighbour = self.stalled_s = lambda t: 0
        self.files = lambda t: 20
        self.reserved = None  # By default, it allocates its memory as it goes.
        self.trains_from = 0
        self.steps, self._step_ends, self._samples = 0, None, 0
        self._written = self._used = 0
        info = records.ProcessInfo(MAIN, 0, 1, MAIN, "python", ("python", "train.py"), True, "torch")
        self.feed(records.Sample([records.Usage(MAIN, "R", 0, GB, 1)], [info]))

    @property
    def incident_types(self):
        return [f"{incident.kind}.{incident.cause}" for _, incident in self.opened]

    def run(self, seconds, until=lambda: False):
        ends = self.t + seconds
        while self.t < ends and not until():
            self.t += self.settings.sample_interval_s
            self._samples += 1
            self._train()
            if self._samples % 2 == 0:
                self._read()
            self.feed(records.Tick(self.t))
        return self

    def show_progress(self, steps_before):
        self.feed(records.Steps({MAIN: self.steps}))

    def _train(self):
        before = self.steps
        self._step_ends = self._step_ends or self.trains_from + self.step_s(0)
        while self._step_ends <= self.t:
            self.steps += 1
            self._step_ends += self.step_s(self._step_ends)
        if self.steps > before:
            self.show_progress(before)

    def _read(self):
        private, used = int(self.memory(self.t)), int(self.disk(self.t))
        self._written, self._used = self._written + max(0, used - self._used), used
        self.feed(records.Sample([records.Usage(MAIN, "R", self.t, private, 1)]))  # it spins while it waits for a GPU
        self.feed(records.Resources([records.Space("/job", 2000 * GB - used, 2000 * GB)]))
        room = max(0, self.total - private - int(self.neighbour(self.t)))
        held = ProcessUsage(
            MAIN, private, 0, self.reserved or private + GB, 8, int(self.files(self.t)), 1024, self._written
        )
        self.feed(records.JobUsage([held], Headroom(None, self.total, room, 0, self.stalled_s(self.t))))
        if self.gpu:
            self.feed(records.GpuReadings([self.gpu(self.t)], "570.133"))


def noisy(seed, size=30 * MB):
    rng = random.Random(seed)
    return lambda: rng.gauss(0, size)


def _between(rng, low, high):
    return math.exp(rng.uniform(math.log(low), math.log(high)))


def healthy_steps(rng, usual_s=None, unevenness=None):
    """A slow warm-up, uneven steps, a drift with the room's heat, validation, checkpoints and hiccups."""
    usual_s, unevenness = usual_s or _between(rng, 0.1, 10), unevenness or _between(rng, 0.01, 0.8)
    warm_up_s, drift, drift_s = _between(rng, 5, 300), rng.uniform(0, 0.03), _between(rng, 10 * MINUTE, DAY)
    pauses = [
        [every, every, _between(rng, 2, every / 6)]
        for every in (_between(rng, 60, 2 * HOUR), _between(rng, 600, 3 * HOUR))
    ]
    hiccup_every, hiccup_s = _between(rng, HOUR, DAY), _between(rng, 5, 90)

    def step_s(t):
        seconds = usual_s * rng.lognormvariate(0, unevenness) * (1 + 2 * math.exp(-t / warm_up_s))
        seconds *= (1 + drift * math.sin(6.28 * t / drift_s)) * (3 if t % hiccup_every > hiccup_every - hiccup_s else 1)
        for pause in pauses:
            if t >= pause[0]:
                pause[0], seconds = t + pause[1], seconds + min(pause[2], 150)
        return seconds

    return step_s


def healthy_day(seed):
    """Those steps, on a power-capped GPU. Memory has noise, a cache, a drift, a sawtooth, spikes and a jump."""
    rng = random.Random(seed)

    def between(low, high):
        return _between(rng, low, high)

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

    def gpu(t):
        reserved = 6 * GB + GB * sum(t > rose_at for rose_at in (10, 30, checkpoint_s, jump_at))
        busy = 0 if t % checkpoint_s < spike_s else rng.randint(70, 100)
        flicker = 0x8 if rng.random() < 0.01 else POWER_CAP
        return rtx_3090(
            busy_percent=busy,
            clock_mhz=rng.randint(1650, 1800),
            reasons=flicker,
            processes=(GpuProcess(MAIN, reserved),),
        )

    machine = Machine(memory, total, disk, healthy_steps(random.Random(rng.random())), gpu)
    machine.files = lambda t: 30 + 40 * (t % tooth_s > 10)
    return machine
