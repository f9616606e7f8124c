"""Counts training steps with the best counter that the job has, and keeps the workload that the job announces."""

import re
from dataclasses import dataclass
from typing import NamedTuple

from trainwatch.history.bounded import BoundedDict
from trainwatch.model.step_stats import StepUnit
from trainwatch.parse.metrics import Reading
from trainwatch.parse.workload_changes import announced_in

COUNTERS_KEPT = 1024  # Each rank has its own counter.
# A value that changes this often in quick succession is printed with every batch, and announces no new workload.
MAX_QUICK_CHANGES = 3
# A bare progress bar may be loading data. One that has started over this often is a loop over epochs.
RESTARTS_OF_A_TRAINING_BAR = 2
# The best counter is replaced only for a clear reason, because each change starts the step times afresh.
TIMES_MORE_ADVANCES = 2
STALE_AFTER_QUICK_INTERVALS = 10
ADVANCES_OF_THE_NEXT_BAR = 3

_BAR_WITH_A_METRIC = re.compile(r"(?:it/s|s/it|/s), [\w/ ]+=-?\d")


@dataclass
class StepCounter:
    """One counter of the job, as a total that keeps growing when the counter itself starts over."""

    name: str
    began_at: float
    at: float  # When it last advanced.
    value: float  # What it last showed.
    unit: StepUnit = "step"
    epoch: float | None = None
    steps: float = 0.0  # The total since it was first seen.
    advances: int = 0
    restarts: int = 0
    is_training: bool = False
    is_bar: bool = False
    is_probe: bool = False


class _BarStart(NamedTuple):
    """When a progress bar was first seen, and what it showed then."""

    name: str
    t: float
    done: float


class StepCounters:
    """Follows every counter of the job. `best` is the one that step times are measured with."""

    def __init__(self, quick_s: float) -> None:
        """Announcements that are less than `restless_s` apart count as quick changes."""
        self.best: StepCounter | None = None
        self.work: dict[str, str] = {}  # The announced workload, such as the batch size.
        self.bar_ends_at: float | None = None  # When the latest progress bar will be full, whatever it counts.
        self._bar_start: _BarStart | None = None
        self._quick_s = quick_s
        self._counters: BoundedDict[str, StepCounter] = BoundedDict(COUNTERS_KEPT)
        self._quick_changes: dict[str, tuple[float, int]] = {}

    def count_optimizer_steps(self, t: float, pid: int, steps: int, later_optimizers: int) -> None:
        counter = self._counter(f"probe {pid}", t, steps)
        counter.is_training = counter.is_probe = True
        self._advance(counter, t, steps - counter.value, steps)
        # A new optimizer is the next model of a sweep, or the second network of a GAN.
        if later_optimizers and counter is self.best:
            self._announce(t, "later optimizers", str(later_optimizers))

    def read(self, t: float, reading: Reading | None, line: str) -> None:
        if reading and reading.total and reading.step is not None:
            self._follow_bar(t, reading.counter, reading.step, reading.total)
        if reading and reading.other_work:
            return
        for name, announced in announced_in(line).items():
            self._announce(t, name, announced)
        if reading and (reading.step is not None or reading.epoch is not None or reading.loss is not None):
            self._count(t, reading, line)

    def restart(self) -> None:
        """Forgets the counters, because another program of the job has started."""
        self.best = None
        self._counters.clear()

    def _count(self, t: float, reading: Reading, line: str) -> None:
        value = (reading.epoch if reading.step is None else reading.step) or 0.0
        counter = self._counter(f"{reading.counter} {reading.rank}", t, value)
        counter.is_bar = reading.is_bar
        if reading.step is None:
            counter.unit, increase = _increase_without_a_step(counter, t, reading)
        elif value < counter.value or (value == counter.value and reading.epoch != counter.epoch):
            counter.restarts += 1
            rest_of_last_epoch = max(0.0, reading.total - counter.value) if reading.total else 0.0
            increase = rest_of_last_epoch + value
        else:
            increase = value - counter.value
        counter.epoch = reading.epoch
        if not counter.is_training:
            repeats = counter.restarts >= RESTARTS_OF_A_TRAINING_BAR
            counter.is_training = reading.training or repeats or bool(_BAR_WITH_A_METRIC.search(line))
        if counter.is_training and reading.total and increase > 0:
            self._announce(t, "steps in an epoch", f"{reading.total:.0f}")
        self._advance(counter, t, increase, value)

    def _follow_bar(self, t: float, name: str, done: float, total: float) -> None:
        start = self._bar_start
        if start is None or start.name != name or done < start.done:
            self._bar_start = _BarStart(name, t, done)
            self.bar_ends_at = None
        elif done > start.done:
            self.bar_ends_at = t + (total - done) * (t - start.t) / (done - start.done)

    def _counter(self, name: str, t: float, value: float) -> StepCounter:
        if name not in self._counters:
            self._counters[name] = StepCounter(name, t, t, value)
        self._counters.move_to_end(name)
        return self._counters[name]

    def _advance(self, counter: StepCounter, t: float, increase: float, value: float) -> None:
        counter.value = value
        if increase <= 0:
            return
        counter.steps += increase
        counter.advances += 1
        counter.at = t
        if counter.is_training and (self.best is None or self._outranks(counter, self.best)):
            self.best = counter

    def _outranks(self, counter: StepCounter, best: StepCounter) -> bool:
        if counter.is_probe != best.is_probe:
            return counter.is_probe
        is_finer = counter.advances > TIMES_MORE_ADVANCES * best.advances
        best_is_stale = counter.at - best.at > STALE_AFTER_QUICK_INTERVALS * self._quick_s
        return is_finer or best_is_stale or _is_next_bar(counter, best)

    def _announce(self, t: float, name: str, value: str) -> None:
        changed_at, changes = self._quick_changes.get(name, (t, 0))
        if changes < MAX_QUICK_CHANGES and self.work.get(name) != value:
            self._quick_changes[name] = (t, changes + 1 if t - changed_at < self._quick_s else 1)
            # The dictionary is replaced, because each earlier phase keeps the one that it began with.
            self.work = self.work | {name: value}


def _increase_without_a_step(counter: StepCounter, t: float, reading: Reading) -> tuple[StepUnit, float]:
    """Counts epochs, or the printed losses where there is no epoch or there are several losses in one."""
    if reading.epoch is None:
        return "printed loss", 1.0
    if reading.epoch == counter.value and reading.loss is not None and t > counter.at:
        return "printed loss", 1.0
    return "epoch", reading.epoch - counter.value


def _is_next_bar(counter: StepCounter, best: StepCounter) -> bool:
    """Decides whether a bar of another length took over from the best one, as the same loop does in a new phase."""
    follows = counter.began_at >= best.at and counter.advances >= ADVANCES_OF_THE_NEXT_BAR
    return counter.is_bar and best.is_bar and follows
