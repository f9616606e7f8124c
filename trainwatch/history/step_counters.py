"""Counts training steps with the best counter that the job has, and keeps the workload that the job announces."""

import math
import re
from collections import deque
from dataclasses import dataclass, field
from typing import NamedTuple

from trainwatch.history.bounded import BoundedDict
from trainwatch.history.laps import Laps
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
# The best counter has frozen if another one has kept advancing for this many times its longest pause so far.
FROZEN_AFTER_LONGEST_GAPS = 3
ADVANCES_PAST_A_FROZEN_COUNTER = 3
# A printed counter counts optimizer steps if its rate is within this factor of theirs. The nearest other rate is 2.
SAME_RATE_WITHIN = 1.5

_LATER_OPTIMIZERS = "later optimizers"
_BAR_WITH_A_METRIC = re.compile(r"(?:it/s|s/it|/s), [\w/ ]+=-?\d")


class _Mark(NamedTuple):
    """A counter's total at one time, with the count of the probe's best counter then."""

    t: float
    steps: float
    optimizer_steps: float


@dataclass
class StepCounter:
    """One counter of the job, as a total that keeps growing when the counter itself starts over."""

    name: str
    began_at: float
    at: float  # When it last advanced.
    value: float  # What it last showed.
    first_value: float
    unit: StepUnit = "step"
    epoch: float | None = None
    steps: float = 0.0  # The total since it was first seen.
    stride: int = 0  # It advances in multiples of this, such as 100 for a job that prints every hundredth step.
    advances: int = 0
    restarts: int = 0
    longest_gap_s: float = 0.0
    is_training: bool = False
    says_training: bool = False  # It is not only assumed to count training, as a bar that repeats is.
    is_bar: bool = False
    is_probe: bool = False
    is_logged: bool = False
    source: str = ""  # This is the stream that it is read from, unless the probe counts it.
    first_mark: _Mark | None = None
    last_mark: _Mark | None = None
    # These say since when, and how often, it has advanced while the best counter stood still.
    alone_since: float = -math.inf
    advances_alone: int = 0
    laps: Laps = field(default_factory=Laps)
    advanced_at: deque[float] = field(default_factory=lambda: deque(maxlen=ADVANCES_PAST_A_FROZEN_COUNTER))

    def has_kept_advancing(self, since: float) -> bool:
        return sum(t > since for t in self.advanced_at) >= ADVANCES_PAST_A_FROZEN_COUNTER

    @property
    def whole_run_step(self) -> float:
        """Returns what it shows, or its total if it starts over in each epoch."""
        return self.first_value + self.steps if self.restarts else self.value

    @property
    def mean_step_s(self) -> float | None:
        first, last = self.first_mark, self.last_mark
        return (last.t - first.t) / (last.steps - first.steps) if first and last and last.t > first.t else None

    @property
    def is_resumed_optimizer_step(self) -> bool:
        """Decides whether it began well ahead of the probe's count, and has kept to its rate since."""
        first, last = self.first_mark, self.last_mark
        if not (first and last) or self.restarts or self.unit != "step":
            return False
        own, counted = last.steps - first.steps, last.optimizer_steps - first.optimizer_steps
        began_ahead = self.first_value > SAME_RATE_WITHIN * first.optimizer_steps + self.stride
        return began_ahead and counted / SAME_RATE_WITHIN < own < counted * SAME_RATE_WITHIN


class _BarStart(NamedTuple):
    """When a progress bar was first seen, and what it showed then."""

    name: str
    t: float
    done: float


class StepCounters:
    """Follows every counter of the job. `best` is the one that step times are measured with."""

    def __init__(self, quick_s: float, sample_lag_s: float = 0.0) -> None:
        """Announcements that are less than `quick_s` apart count as quick changes."""
        self.best: StepCounter | None = None
        self.latest_best: StepCounter | None = None  # This stays when the program that it belongs to has ended.
        self.frozen_probe: StepCounter | None = None  # This count of the probe has given way to one in the output.
        self.source = ""  # The next lines come from this stream. A log file may repeat those of stdout, a little later.
        self.work: dict[str, str] = {}  # The announced workload, such as the batch size.
        self.bar_ends_at: float | None = None  # When the latest progress bar will be full, whatever it counts.
        self._bar_start: _BarStart | None = None
        self._quick_s, self.sample_lag_s = quick_s, sample_lag_s
        self._counters: BoundedDict[str, StepCounter] = BoundedDict(COUNTERS_KEPT)
        self._quick_changes: dict[str, tuple[float, int]] = {}

    def count_optimizer_steps(self, t: float, pid: int, steps: int, later_optimizers: int) -> None:
        counter = self._counter(f"probe {pid}", t, steps)
        counter.is_training = counter.says_training = counter.is_probe = True
        self._advance(counter, t, steps - counter.value, steps)
        # A new optimizer is the next model of a sweep, or the second network of a GAN.
        if later_optimizers and counter is self.best and self.work.get(_LATER_OPTIMIZERS) != str(later_optimizers):
            self.work = self.work | {_LATER_OPTIMIZERS: str(later_optimizers)}

    def read(self, t: float, reading: Reading | None, line: str) -> None:
        if reading and reading.total and reading.step is not None:
            self._follow_bar(t, reading.counter, reading.step, reading.total)
        if reading and reading.other_work:
            return
        for name, announced in announced_in(line).items():
            self._announce(t, name, announced)
        if reading and (reading.step is not None or reading.epoch is not None or reading.loss is not None):
            self._count(t, reading, line)

    def has_shown(self, step: float, besides_source: str) -> bool:
        """Decides whether the best counter, or a library's own, has already reached a step."""
        trusted = [counter for counter in self._counters.values() if counter is self.best or counter.is_logged]
        return any(counter.source != besides_source and counter.value >= step for counter in trusted)

    def resumed_step(self) -> float | None:
        """Returns the printed or logged step, if it includes the steps of the runs that this one has resumed."""
        printed = [counter for counter in self._counters.values() if counter.is_training and not counter.is_probe]
        return max((counter.value for counter in printed if counter.is_resumed_optimizer_step), default=None)

    def restart(self) -> None:
        """Forgets the counters, because another program of the job has started."""
        self.best = self.frozen_probe = None
        self._counters.clear()

    def _count(self, t: float, reading: Reading, line: str) -> None:
        value = (reading.epoch if reading.step is None else reading.step) or 0.0
        counter = self._counter(f"{reading.counter} {reading.rank} {self.source}", t, value)
        counter.is_bar, counter.is_logged, counter.source = reading.is_bar, reading.is_logged, self.source
        if reading.step is None:
            counter.unit, increase = _increase_without_a_step(counter, t, reading)
        else:
            increase = counter.laps.advance(reading, value)
            counter.restarts = counter.laps.restarts
        counter.epoch = reading.epoch
        counter.says_training |= reading.training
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
            self._counters[name] = StepCounter(name, t, t, value, value)
        self._counters.move_to_end(name)
        return self._counters[name]

    def _advance(self, counter: StepCounter, t: float, increase: float, value: float) -> None:
        counter.value = value
        if increase <= 0:
            return
        best, is_new_sample = self.best, t > counter.at
        if counter.advances:
            counter.longest_gap_s = max(counter.longest_gap_s, t - counter.at)
        counter.steps += increase
        counter.stride = math.gcd(counter.stride, round(increase))
        # Printed lines are thinned to a few for each sample, and logged values must not seem finer for that.
        counter.advances += is_new_sample or not counter.is_logged
        if t not in counter.advanced_at:
            counter.advanced_at.append(t)
        counter.at = t
        counter.last_mark = _Mark(t, counter.steps, best.steps if best and best.is_probe else 0.0)
        if counter.first_mark is None or counter.first_mark.t == t:
            counter.first_mark = counter.last_mark
        if best and counter.alone_since <= best.at:
            counter.alone_since, counter.advances_alone = t, 0
        counter.advances_alone += is_new_sample
        if counter.is_training and (best is None or self._outranks(counter, best)):
            self.best = self.latest_best = counter
            if counter.is_probe:
                self.frozen_probe = None
            elif best and best.is_probe:
                self.frozen_probe = best

    def _outranks(self, counter: StepCounter, best: StepCounter) -> bool:
        if self._has_frozen(best, counter):
            return True
        if counter.is_probe or best.is_probe:
            return not best.is_probe
        is_finer = counter.advances > TIMES_MORE_ADVANCES * best.advances
        # A library's step may count its calls, so a printed one is better unless it is much rarer.
        if best.is_logged and not counter.is_logged and counter.unit == "step":
            is_finer = TIMES_MORE_ADVANCES * counter.advances >= best.advances
        best_is_stale = counter.at - best.at > STALE_AFTER_QUICK_INTERVALS * self._quick_s
        return is_finer or best_is_stale or _is_next_bar(counter, best)

    def _has_frozen(self, best: StepCounter, counter: StepCounter) -> bool:
        """Decides whether training goes on without the best counter, as it does in a graph or in the next trial."""
        if not counter.says_training or counter.advances_alone < ADVANCES_PAST_A_FROZEN_COUNTER:
            return False
        limit_s = STALE_AFTER_QUICK_INTERVALS * self._quick_s
        # A shorter loop that follows the training is most likely its test, whatever its lines say.
        may_be_a_test = not counter.is_probe and counter.began_at >= best.at and counter.value <= best.steps
        if not may_be_a_test:
            limit_s = min(limit_s, FROZEN_AFTER_LONGEST_GAPS * max(best.longest_gap_s, self.sample_lag_s))
        return counter.at - counter.alone_since > limit_s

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
