"""Keeps the figures that a report plots: the whole run at a falling resolution, and its last minutes in full."""

from collections import deque
from typing import NamedTuple

from trainwatch.history.step_counters import StepCounter
from trainwatch.model import words
from trainwatch.model.incident import Moment

# Every incident file holds these points, so their number trades detail against its size.
WHOLE_KEPT = 160  # It must be even, because points are merged in pairs.
RECENT_KEPT = 120
# Whole steps are counted at whole samples, so a step time is an average: over this many steps, or else samples.
STEPS_AVERAGED = 16
READINGS_AVERAGED = 8


class Figures(NamedTuple):
    """The job's main figures at one time. One that was not measured is None."""

    t: float
    step_s: float | None = None
    loss: float | None = None
    memory_bytes: int | None = None
    gpu_percent: float | None = None
    gpu_mhz: float | None = None
    step: float | None = None
    learning_rate: float | None = None
    gradient_norm: float | None = None
    validation_loss: float | None = None
    gpu_bytes: int | None = None


class _StepCount(NamedTuple):
    t: float
    steps: float


class Timeline:
    """Keeps the figures of a run of any length in bounded memory."""

    def __init__(self) -> None:
        self.recent: deque[Figures] = deque(maxlen=RECENT_KEPT)
        self.peak_memory_bytes = 0
        self.unit_since = 0.0  # Earlier step times were measured with another counter, perhaps in another unit.
        self._whole: list[Figures] = []
        self._samples_per_point = 1
        self._samples_in_last_point = 0
        self._step_counts: deque[_StepCount] = deque(maxlen=READINGS_AVERAGED)
        self._counter: StepCounter | None = None

    def step_time(self, counter: StepCounter | None) -> float | None:
        """Returns the mean time of the last few steps, or None if there was no step since the last call."""
        counts = self._step_counts
        if counter and counter is not self._counter:
            if self._counter and not (counter.is_probe and self._counter.is_probe):
                self.unit_since = counter.at
            self._counter = counter
            counts.clear()
        if counter is None or (counts and counts[-1].steps == counter.steps):
            return None
        step_s = None
        if counts:
            far_enough = [count for count in counts if counter.steps - count.steps >= STEPS_AVERAGED]
            start = far_enough[-1] if far_enough else counts[0]
            step_s = (counter.at - start.t) / (counter.steps - start.steps)
        counts.append(_StepCount(counter.at, counter.steps))
        return step_s

    def add(self, figures: Figures) -> None:
        self.recent.append(figures)
        self.peak_memory_bytes = max(self.peak_memory_bytes, figures.memory_bytes or 0)
        if self._whole and self._samples_in_last_point < self._samples_per_point:
            self._samples_in_last_point += 1
            self._whole[-1] = _merged(self._whole[-1], figures, 1 / self._samples_in_last_point)
            return
        if len(self._whole) == WHOLE_KEPT:
            pairs = zip(self._whole[::2], self._whole[1::2], strict=True)
            self._whole = [_merged(earlier, later, 0.5) for earlier, later in pairs]
            self._samples_per_point *= 2
        self._whole.append(figures)
        self._samples_in_last_point = 1

    def moments(self, latest: Figures) -> list[Moment]:
        """Returns the whole timeline, rounded for an incident file.

        The last point gains what is new in `latest`, since a job's last evaluation often comes after the last sample.
        """
        points = [*(figures for figures in self._whole if figures.t < self.recent[0].t), *self.recent]
        loss = next((at.loss for at in reversed(points) if at.loss is not None), None)
        validation = next((at.validation_loss for at in reversed(points) if at.validation_loss is not None), None)
        news = latest._replace(
            loss=latest.loss if is_new(latest.loss, loss) else None,
            validation_loss=latest.validation_loss if is_new(latest.validation_loss, validation) else None,
        )
        return list(map(_rounded, [*points[:-1], _merged(points[-1], news, 0.0)]))

    def mean_gpu_percent(self) -> float | None:
        percents = [figures.gpu_percent for figures in self._whole if figures.gpu_percent is not None]
        return round(sum(percents) / len(percents), 1) if percents else None


def is_new(value: float | None, before: float | None) -> bool:
    """A bar repeats a value at every step, and a job may log it in full and then print it rounded. NaN repeats too."""
    return repr(_short(value)) != repr(_short(before))


def _merged(earlier: Figures, later: Figures, later_weight: float) -> Figures:
    """Returns one point for both, with the last values of the training, the peaks of memory, and means of the rest."""

    def last(first: float | None, second: float | None) -> float | None:
        return first if second is None else second

    def mean(first: float | None, second: float | None) -> float | None:
        if first is None or second is None:
            return second if first is None else first
        return first + later_weight * (second - first)

    return Figures(
        t=later.t,
        step_s=mean(earlier.step_s, later.step_s),
        loss=last(earlier.loss, later.loss),
        memory_bytes=max(earlier.memory_bytes or 0, later.memory_bytes or 0) or None,
        gpu_percent=mean(earlier.gpu_percent, later.gpu_percent),
        gpu_mhz=mean(earlier.gpu_mhz, later.gpu_mhz),
        step=last(earlier.step, later.step),
        learning_rate=last(earlier.learning_rate, later.learning_rate),
        gradient_norm=last(earlier.gradient_norm, later.gradient_norm),
        validation_loss=last(earlier.validation_loss, later.validation_loss),
        gpu_bytes=max(earlier.gpu_bytes or 0, later.gpu_bytes or 0) or None,
    )


def _rounded(figures: Figures) -> Moment:
    return Moment(
        t=round(figures.t, 2),
        step_s=_short(figures.step_s),
        loss=words.json_number(_short(figures.loss)),
        memory_bytes=figures.memory_bytes,
        gpu_percent=_short(figures.gpu_percent),
        gpu_mhz=_short(figures.gpu_mhz),
        step=None if figures.step is None else round(figures.step),
        learning_rate=words.json_number(_short(figures.learning_rate)),
        gradient_norm=words.json_number(_short(figures.gradient_norm)),
        validation_loss=words.json_number(_short(figures.validation_loss)),
        gpu_bytes=figures.gpu_bytes,
    )


def _short(value: float | None) -> float | None:
    return None if value is None else float(f"{value:.4g}")
