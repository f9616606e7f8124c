"""Whether a quantity keeps rising, on any scale from seconds to weeks, in bounded memory.

A window is cut into eight parts, and only the lowest value of each, its floor, is judged. So spikes and short teeth
vanish, and a jump moves only one of the seven steps from floor to floor.
"""

import math
from collections import deque
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise
from operator import attrgetter
from statistics import median
from typing import Generic, TypeVar

T = TypeVar("T")

PARTS = 8
LEVELS = 16

# As multiples of the usual step from floor to floor.
SMALLEST_STEP = 0.35
LARGEST_STEP = 3.0
# The rate late in the window, against the early one.
LEVELLING_BELOW = 0.65
SLOWING_BELOW = 0.95
TOOTH_MARGIN = 1.5
ABOVE_SWING = 0.5

_VALUE = attrgetter("value")


@dataclass(slots=True)
class Point(Generic[T]):
    t: float
    value: float
    detail: T
    top: float  # the highest of the readings that it is the lowest of


@dataclass(frozen=True, slots=True)
class Trend(Generic[T]):
    first: Point[T]
    middle: Point[T]
    last: Point[T]
    rise: float  # jumps aside
    rest: float  # how much more comes, if it goes on slowing as it has

    @property
    def span_s(self) -> float:
        return self.last.t - self.first.t

    @property
    def rate(self) -> float:
        return self.rise / self.span_s


class TrendSeries(Generic[T]):
    def __init__(self, least: float) -> None:
        """A rise of less than `least` is no trend."""
        self._least = least
        # A point of level k is the lowest of 2**k readings.
        self._levels: list[deque[Point[T]]] = [deque(maxlen=3 * PARTS) for _ in range(LEVELS)]
        self._trends: dict[int, list[Trend[T]]] = {}
        self._readings = 0
        self._lowest, self._highest = math.inf, -math.inf
        self._foot: Point[T] | None = None
        self._top = self._tooth_s = self._tooth_height = 0.0

    @property
    def recent(self) -> Sequence[Point[T]]:
        return self._levels[0]

    def add(self, t: float, value: float, detail: T) -> None:
        self._readings += 1
        self._lowest, self._highest = min(self._lowest, value), max(self._highest, value)
        point, has_moved = Point(t, value, detail, value), self._highest - self._lowest >= self._least
        for level, points in enumerate(self._levels):
            points.append(point)
            if has_moved and (trends := self._trends_of(level)):
                self._trends[level] = trends
            else:
                self._trends.pop(level, None)
            if self._readings >> level & 1:
                break
            lower, top = _floor([point, points[-2]]), max(point.top, points[-2].top)
            point = lower if lower.top == top else Point(lower.t, lower.value, lower.detail, top)
        if self._trends or self._foot:
            self._follow_teeth(t, value)

    def trends(self) -> list[Trend[T]]:
        """Shortest first. A climb like one that has been given back before is left out."""
        return [
            each
            for each in self._standing()
            if each.span_s > TOOTH_MARGIN * self._tooth_s or each.rise > TOOTH_MARGIN * self._tooth_height
        ]

    def rate_over(self, span_s: float, since: float) -> float | None:
        """In the latest window of about that length, if it began after `since`."""
        for level, points in enumerate(self._levels):
            for width in _widths(level, len(points)):
                floors = [_floor(part) for part in _parts(list(points), width)]
                if (length_s := floors[-1].t - floors[0].t) >= 0.8 * span_s:
                    # A job that is dying gives all back, so one low floor decides nothing.
                    rise = max(each.value for each in floors[-3:]) - floors[0].value
                    return rise / length_s if floors[0].t >= since else None
        return None

    def _standing(self) -> Iterator[Trend[T]]:
        for level in sorted(self._trends):
            for each in self._trends[level]:
                if self.recent[-1].value >= each.last.value - each.rise / PARTS:
                    yield each

    def _trends_of(self, level: int) -> list[Trend[T]]:
        points, found = list(self._levels[level]), []
        for width in _widths(level, len(points)):
            start = len(points) - PARTS * width
            # Nearly every window ends here, which keeps a healthy job cheap.
            if points[-1].value - _floor(points[start : start + width]).value < self._least:
                continue
            parts = _parts(points, width)
            if trend := _trend([_floor(part) for part in parts], self._least):
                # Teeth that are a little longer than a part move its floor too.
                swing = median(max(each.top for each in part) - _floor(part).value for part in parts)
                found += [trend] * (trend.rise >= ABOVE_SWING * swing)
        return found

    def _follow_teeth(self, t: float, value: float) -> None:
        if self._foot and value < self._foot.value + (self._top - self._foot.value) / 2:
            self._tooth_s = max(self._tooth_s, t - self._foot.t)
            self._tooth_height = max(self._tooth_height, self._top - self._foot.value)
            self._foot = None
        elif standing := list(self._standing()):
            if self._foot is None or standing[-1].first.t < self._foot.t:
                self._foot = standing[-1].first
            self._top = max(each.last.value for each in standing)


def _widths(level: int, points: int) -> range:
    """Of a part, in points. One point of a level is two of the level below."""
    return range(2 if level else 1, points // PARTS + 1)


def _parts(points: list[Point[T]], width: int) -> list[list[Point[T]]]:
    return [points[at : at + width] for at in range(len(points) - PARTS * width, len(points), width)]


def _floor(part: list[Point[T]]) -> Point[T]:
    return min(part, key=_VALUE)


def _trend(floors: list[Point[T]], least: float) -> Trend[T] | None:
    steps = [later.value - earlier.value for earlier, later in pairwise(floors)]
    usual = median(steps)
    small = [each < SMALLEST_STEP * usual for each in steps]
    if usual * len(steps) < least or sum(small) > 1 or small[-1] or min(steps) < -usual:
        return None
    steps = [usual if each > LARGEST_STEP * usual else each for each in steps]
    early_s, late_s = floors[3].t - floors[0].t, floors[-1].t - floors[-4].t
    if min(early_s, late_s) <= 0 or sum(steps[:3]) <= 0:
        return None
    slowing = (sum(steps[-3:]) / late_s) / (sum(steps[:3]) / early_s)
    if slowing < LEVELLING_BELOW:
        return None
    each_part = slowing**0.25
    rest = sum(steps[-3:]) / 3 * each_part / (1 - each_part) if slowing < SLOWING_BELOW else math.inf
    return Trend(floors[0], floors[PARTS // 2 - 1], floors[-1], sum(steps), rest)
