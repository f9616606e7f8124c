"""The figures that a report draws: the whole run ever more coarsely, and its last minutes as they were sampled."""

from collections import deque
from typing import NamedTuple

from trainwatch.history.step_counters import StepCounter
from trainwatch.model import words
from trainwatch.model.incident import Moment

WHOLE_KEPT = 160
RECENT_KEPT = 120
STEPS_AVERAGED = 16
READINGS_AVERAGED = 8


class Figures(NamedTuple):
    t: float
    step_s: float | None
    loss: float | None
    memory_bytes: int | None
    gpu_percent: float | None
    gpu_mhz: float | None


class Timeline:
    def __init__(self) -> None:
        self.recent: deque[Figures] = deque(maxlen=RECENT_KEPT)
        self.peak_memory_bytes = 0
        self._whole: list[Figures] = []
        self._per_point, self._in_last = 1, 0
        self._steps: deque[tuple[float, float]] = deque(maxlen=READINGS_AVERAGED)
        self._count: StepCounter | None = None

    def step_time(self, count: StepCounter | None) -> float | None:
        """None unless there is a new step. Counting whole steps at whole samples needs a few of them."""
        if count is not self._count:
            self._count = count
            self._steps.clear()
        if count is None or (self._steps and self._steps[-1][1] == count.steps):
            return None
        earlier = [each for each in self._steps if count.steps - each[1] >= STEPS_AVERAGED][-1:] or [*self._steps][:1]
        self._steps.append((count.at, count.steps))
        return (count.at - earlier[0][0]) / (count.steps - earlier[0][1]) if earlier else None

    def add(self, figures: Figures) -> None:
        self.recent.append(figures)
        self.peak_memory_bytes = max(self.peak_memory_bytes, figures.memory_bytes or 0)
        if self._whole and self._in_last < self._per_point:
            self._in_last += 1
            self._whole[-1] = _merged(self._whole[-1], figures, 1 / self._in_last)
            return
        if len(self._whole) == WHOLE_KEPT:
            self._whole = [_merged(a, b, 0.5) for a, b in zip(self._whole[::2], self._whole[1::2], strict=True)]
            self._per_point *= 2
        self._whole.append(figures)
        self._in_last = 1

    def moments(self) -> list[Moment]:
        earlier = [each for each in self._whole if each.t < self.recent[0].t]
        return [
            Moment(round(t, 2), _short(step_s), words.json_number(_short(loss)), memory, _short(gpu), _short(mhz))
            for t, step_s, loss, memory, gpu, mhz in [*earlier, *self.recent]
        ]

    def mean_gpu_percent(self) -> float | None:
        known = [each.gpu_percent for each in self._whole if each.gpu_percent is not None]
        return round(sum(known) / len(known), 1) if known else None


def _merged(a: Figures, b: Figures, share: float) -> Figures:
    def mean(first: float | None, second: float | None) -> float | None:
        if first is None or second is None:
            return second if first is None else first
        return first + share * (second - first)

    loss, memory = a.loss if b.loss is None else b.loss, max(a.memory_bytes or 0, b.memory_bytes or 0) or None
    return Figures(
        b.t, mean(a.step_s, b.step_s), loss, memory, mean(a.gpu_percent, b.gpu_percent), mean(a.gpu_mhz, b.gpu_mhz)
    )


def _short(value: float | None) -> float | None:
    return None if value is None else float(f"{value:.4g}")
