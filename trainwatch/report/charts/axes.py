"""Makes a chart's horizontal axis: of steps, or of time with the steps marked where the job reached them."""

import math
from bisect import bisect_left
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

from trainwatch.model.incident import Moment
from trainwatch.model.words import DAY_S, HOUR_S, MINUTE_S
from trainwatch.report.charts.scales import Tick, round_interval

MAX_INTERVALS = 5  # This many labels fit under a chart on a phone.
PERCENT_PER_CHARACTER = 3.0  # A character of a label takes this much of the narrowest chart.
# A count that has started over is used only if it has gone on for this share of the moments since.
STEPS_COVER_SHARE = 0.8
THOUSANDS_FROM = 10_000

_TIME_INTERVALS_S = (1, 2, 5, 10, 15, 30, 60, 120, 300, 600, 900, 1800, 3600, 7200, 21600, 43200, 86400)


class Axis(NamedTuple):
    """`rows` has the ticks by their title. The first row draws the grid."""

    position_at: Callable[[float], float]  # It turns seconds into percent.
    rows: dict[str, list[Tick]]


class Steps:
    """Says at which step the job was at a time, and the reverse."""

    def __init__(self, moments: Sequence[Moment]) -> None:
        counted = [(moment.t, moment.step) for moment in moments if moment.step is not None]
        start = max((at for at in range(1, len(counted)) if counted[at][1] < counted[at - 1][1]), default=0)
        rising = counted[start:] if len(counted) - start >= STEPS_COVER_SHARE * len(counted) else []
        self.times, self.steps = [t for t, _ in rising], [step for _, step in rising]

    @property
    def are_known(self) -> bool:
        return bool(self.steps) and self.steps[-1] - self.steps[0] >= 1

    def at(self, t: float) -> float:
        return _interpolated(self.times, self.steps, t)

    def reached_at(self, step: float) -> float:
        return _interpolated(self.steps, self.times, step)


def step_axis(steps: Steps) -> Axis:
    first, last = steps.steps[0], steps.steps[-1]
    interval = _step_interval(last - first)
    first = first // interval * interval if first < interval else first
    ticks = [Tick(_percent(step, first, last), label) for step, label in _round_steps(first, last)]
    return Axis(lambda t: _percent(steps.at(t), first, last), {"step": _spaced(ticks)})


def time_axis(start_s: float, end_s: float, steps: Steps) -> Axis:
    """A stall takes no steps, and shows only here."""

    def position_at(t: float) -> float:
        return _percent(t, start_s, end_s)

    rows = {}
    if steps.are_known:
        marked = _round_steps(steps.steps[0], steps.steps[-1])
        rows["step"] = _spaced(Tick(position_at(steps.reached_at(step)), label) for step, label in marked)
    rows["time"] = _spaced(Tick(position_at(t), label) for t, label in _round_times(start_s, end_s))
    return Axis(position_at, rows)


def _percent(value: float, first: float, last: float) -> float:
    return round(min(100.0, max(0.0, 100 * (value - first) / (last - first))), 2)


def _interpolated(known: Sequence[float], results: Sequence[float], value: float) -> float:
    after = bisect_left(known, value)
    if after in (0, len(known)):
        return results[min(after, len(known) - 1)]
    share = (value - known[after - 1]) / (known[after] - known[after - 1])
    return results[after - 1] + share * (results[after] - results[after - 1])


def _spaced(ticks: Iterable[Tick]) -> list[Tick]:
    """Leaves out each tick whose label would touch the one before."""
    kept: list[Tick] = []
    for tick in ticks:
        characters = (len(kept[-1].label) + len(tick.label)) / 2 + 1 if kept else 0
        if not kept or tick.at - kept[-1].at >= characters * PERCENT_PER_CHARACTER:
            kept.append(tick)
    return kept


def _step_interval(span: float) -> int:
    return math.ceil(round_interval(span / MAX_INTERVALS))


def _round_steps(first: float, last: float) -> list[tuple[int, str]]:
    interval = _step_interval(last - first)
    steps = range(math.ceil(first / interval) * interval, math.floor(last) + 1, interval)
    for unit, suffix in ((10**6, "M"), (10**3, "k")):
        if last >= max(unit, THOUSANDS_FROM) and interval >= unit / 10:
            return [(step, f"{step / unit:.10g}{suffix}" if step else "0") for step in steps]
    return [(step, str(step)) for step in steps]


def _round_times(start_s: float, end_s: float) -> list[tuple[int, str]]:
    span_s = end_s - start_s
    fitting = (interval_s for interval_s in _TIME_INTERVALS_S if span_s / interval_s <= MAX_INTERVALS)
    interval_s = next(fitting, DAY_S * math.ceil(span_s / MAX_INTERVALS / DAY_S))
    times_s = range(math.ceil(start_s / interval_s) * interval_s, int(end_s) + 1, interval_s)
    return [(t, _time_label(t, interval_s, end_s)) for t in times_s]


def _time_label(seconds: int, interval_s: int, end_s: float) -> str:
    if not seconds:
        return "0"
    if interval_s >= DAY_S:
        return f"{seconds // DAY_S} d"
    if interval_s >= HOUR_S:
        return f"{seconds // HOUR_S} h"
    is_whole_minutes = interval_s >= MINUTE_S
    if end_s < 2 * HOUR_S:
        return f"{seconds // MINUTE_S} min" if is_whole_minutes else f"{seconds} s"
    clock = f"{seconds // HOUR_S}:{seconds % HOUR_S // MINUTE_S:02}"
    return f"{clock} h" if is_whole_minutes else f"{clock}:{seconds % MINUTE_S:02}"
