"""One running count of training steps, from the best counter that the job has, and the work that it announces."""

import re
from dataclasses import dataclass

from trainwatch.parse.metrics import Reading
from trainwatch.parse.workload_changes import announced_in

COUNTERS_KEPT = 1024  # each rank has its own
RESTLESS_AFTER = 3  # changes in quick succession: it is printed with every batch, and announces nothing

_HAS_A_METRIC = re.compile(r"(?:it/s|s/it|/s), [\w/ ]+=-?\d")


@dataclass
class StepCounter:
    name: str
    began_at: float
    at: float
    value: float
    unit: str = "step"
    epoch: float | None = None
    steps: float = 0.0
    advances: int = 0
    laps: int = 0
    is_training: bool = False


class StepCounters:
    def __init__(self, restless_s: float) -> None:
        self.best: StepCounter | None = None
        self.work: dict[str, str] = {}
        self.bar_ends_at: float | None = None  # the latest, whatever it counts
        self._bar: tuple[str, float, float] | None = None  # its name, and where it was first seen
        self._restless_s = restless_s
        self._counts: dict[str, StepCounter] = {}
        self._changes: dict[str, tuple[float, int]] = {}

    def count_optimizer_steps(self, t: float, pid: int, steps: int, later_optimizers: int) -> None:
        count = self._count(f"probe {pid}", t, steps)
        count.is_training = True
        self._advance(count, t, steps - count.value, steps)
        if later_optimizers and count is self.best:  # the next model of a sweep, or a GAN's second half
            self._announce(t, "later optimizers", str(later_optimizers))

    def read(self, t: float, reading: Reading | None, line: str) -> None:
        if reading and reading.total and reading.step is not None:
            self._follow_bar(t, reading.counter, reading.step, reading.total)
        if reading and reading.other_work:
            return
        for name, announced in announced_in(line).items():
            self._announce(t, name, announced)
        if reading is None or (reading.step is None and reading.epoch is None and reading.loss is None):
            return
        value = reading.step if reading.step is not None else reading.epoch
        count = self._count(f"{reading.counter} {reading.rank}", t, value or 0.0)
        if value is None or (
            reading.step is None and value == count.value and reading.loss is not None and t > count.at
        ):
            count.unit, more = "printed loss", 1.0
        elif reading.step is None:
            count.unit, more = "epoch", value - count.value
        elif value < count.value or (reading.epoch != count.epoch and value == count.value):
            count.laps += 1
            more = value + (max(0.0, reading.total - count.value) if reading.total else 0.0)
        else:
            more = value - count.value
        count.epoch = reading.epoch
        # A bare bar may be loading data. One that comes again and again, or shows a metric, is not.
        count.is_training |= reading.training or count.laps >= 2 or bool(_HAS_A_METRIC.search(line))
        if count.is_training and reading.total and more > 0:
            self._announce(t, "steps in an epoch", f"{reading.total:.0f}")
        self._advance(count, t, more, value or 0.0)

    def begin_again(self) -> None:
        self.best = None
        self._counts.clear()

    def _follow_bar(self, t: float, name: str, done: float, total: float) -> None:
        if self._bar is None or self._bar[0] != name or done < self._bar[2]:
            self._bar, self.bar_ends_at = (name, t, done), None
        elif done > self._bar[2]:
            self.bar_ends_at = t + (total - done) * (t - self._bar[1]) / (done - self._bar[2])

    def _count(self, name: str, t: float, value: float) -> StepCounter:
        self._counts[name] = self._counts.pop(name) if name in self._counts else StepCounter(name, t, t, value)
        if len(self._counts) > COUNTERS_KEPT:
            del self._counts[next(iter(self._counts))]
        return self._counts[name]

    def _advance(self, count: StepCounter, t: float, more: float, value: float) -> None:
        count.value = value
        if more <= 0:
            return
        count.steps, count.advances, count.at = count.steps + more, count.advances + 1, t
        best = self.best
        if count.is_training and (best is None or _outranks(count, best, t - best.at > 10 * self._restless_s)):
            self.best = count

    def _announce(self, t: float, name: str, value: str) -> None:
        changed_at, changes = self._changes.get(name, (t, 0))
        if changes < RESTLESS_AFTER and self.work.get(name) != value:
            self._changes[name] = (t, changes + 1 if t - changed_at < self._restless_s else 1)
            self.work = self.work | {name: value}


def _outranks(count: StepCounter, best: StepCounter, best_is_stale: bool) -> bool:
    is_probe, best_is_probe = count.name.startswith("probe "), best.name.startswith("probe ")
    if is_probe != best_is_probe:
        return is_probe
    # A bar of another length is the same loop in a new phase.
    return count.advances > 2 * best.advances or best_is_stale or _is_next_bar(count, best)


def _is_next_bar(count: StepCounter, best: StepCounter) -> bool:
    return "of " in count.name and "of " in best.name and count.began_at >= best.at and count.advances >= 3
