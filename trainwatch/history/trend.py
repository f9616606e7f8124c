"""Detects whether a quantity keeps rising, on any scale from seconds to weeks, in bounded memory.

A window is cut into eight parts, and only the lowest value of each part, its floor, is judged. So spikes and short
sawtooth patterns vanish, and a single jump changes only one of the seven increases from floor to floor.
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

# These values are our choices. Stricter ones raise fewer false incidents, and find a leak later or not at all.
PARTS = 8
MAX_PART_POINTS = 3
LEVELS = 16  # Each level doubles the longest window, which then is 24 * 2**15 readings.
# An increase from floor to floor is flat below the first multiple of the median one, and a jump above the second.
FLAT_BELOW = 0.35
JUMP_ABOVE = 3.0
# The rate over the last increases of a window is compared with the rate over its first ones.
COMPARED_INCREASES = 3
LEVELLING_BELOW = 0.65
SLOWING_BELOW = 0.95
# A rise counts once it is this many times longer or higher than any that was given back before.
SAWTOOTH_MARGIN = 1.5
# A rise must be at least this share of the usual swing within one part.
SMALLEST_SHARE_OF_SWING = 0.5
# Readings that are few and far apart miss the troughs of a sawtooth, so their floors wander by as much as its height.
SPARSE_FROM_GAP_S = 50.0
SPARSE_BELOW_READINGS_PER_PART = 64
SMALLEST_SHARE_OF_SWING_IF_SPARSE = 2.0
# A window stands for a requested length of time if it covers this share of it.
SMALLEST_SHARE_OF_SPAN = 0.8

_VALUE = attrgetter("value")


@dataclass(slots=True)
class Point(Generic[T]):
    """The lowest of one or more consecutive readings."""

    t: float
    value: float
    detail: T
    top: float  # The highest of those readings.


@dataclass(frozen=True, slots=True)
class Trend(Generic[T]):
    """A steady rise over one window."""

    first: Point[T]
    middle: Point[T]
    last: Point[T]
    rise: float  # It leaves out jumps.
    rest: float  # How much more it will rise if it keeps slowing as it has. It is infinite if it does not slow.

    @property
    def span_s(self) -> float:
        return self.last.t - self.first.t

    @property
    def rate(self) -> float:
        return self.rise / self.span_s


class TrendSeries(Generic[T]):
    """Keeps the readings of one quantity at several resolutions, and the rises that they show."""

    def __init__(self, least: float) -> None:
        """A rise of less than `least` is no trend."""
        self._least = least
        # A point of level k is the lowest of 2**k readings.
        self._levels: list[deque[Point[T]]] = [deque(maxlen=MAX_PART_POINTS * PARTS) for _ in range(LEVELS)]
        self._trends: dict[int, list[Trend[T]]] = {}
        self._readings = 0
        self._lowest, self._highest = math.inf, -math.inf
        self._rise_start: Point[T] | None = None
        self._rise_peak = 0.0
        # These describe the longest and the highest rise that was given back, as in a sawtooth pattern.
        self._sawtooth_s = self._sawtooth_height = 0.0

    @property
    def recent(self) -> Sequence[Point[T]]:
        return self._levels[0]

    def add(self, t: float, value: float, detail: T) -> None:
        self._readings += 1
        if not self._lowest <= value <= self._highest:
            self._lowest, self._highest = min(self._lowest, value), max(self._highest, value)
        has_moved = self._highest - self._lowest >= self._least
        point = Point(t, value, detail, value)
        for level, points in enumerate(self._levels):
            points.append(point)
            if has_moved and (trends := self._trends_of(level)):
                self._trends[level] = trends
            else:
                self._trends.pop(level, None)
            # Every second point of a level completes a pair, which becomes one point of the next level.
            points_so_far = self._readings >> level
            if points_so_far % 2:
                break
            point = _merged(points[-2], point)
        if self._trends or self._rise_start:
            self._follow_sawtooth(t, value)

    def trends(self) -> list[Trend[T]]:
        """Returns the current rises, shortest first, without those that resemble one that was given back before."""
        if not self._trends:
            return []
        longest_s, highest = SAWTOOTH_MARGIN * self._sawtooth_s, SAWTOOTH_MARGIN * self._sawtooth_height
        return [trend for trend in self._current() if trend.span_s > longest_s or trend.rise > highest]

    def rate_over(self, span_s: float, since: float) -> float | None:
        """Returns the rise per second in the latest window of about that length, if that began after `since`."""
        for level, points in enumerate(self._levels):
            for width in _part_widths(level, len(points)):
                floors = [_floor(part) for part in _parts(list(points), width)]
                length_s = floors[-1].t - floors[0].t
                if length_s >= SMALLEST_SHARE_OF_SPAN * span_s:
                    # A job that is dying frees everything, so one low floor at the end decides nothing.
                    rise = max(floor.value for floor in floors[-3:]) - floors[0].value
                    return rise / length_s if floors[0].t >= since else None
        return None

    def _current(self) -> Iterator[Trend[T]]:
        """Yields the trends that the latest reading has not fallen away from."""
        for level in sorted(self._trends):
            for trend in self._trends[level]:
                if self.recent[-1].value >= trend.last.value - trend.rise / PARTS:
                    yield trend

    def _trends_of(self, level: int) -> list[Trend[T]]:
        points = list(self._levels[level])
        trends = []
        for width in _part_widths(level, len(points)):
            start = len(points) - PARTS * width
            # Nearly every window is rejected here, which keeps a healthy job cheap.
            if points[-1].value - _floor(points[start : start + width]).value < self._least:
                continue
            parts = _parts(points, width)
            if trend := _trend([_floor(part) for part in parts], self._least):
                # A sawtooth that is a little longer than a part moves the floors too.
                swing = median(max(point.top for point in part) - _floor(part).value for part in parts)
                if trend.rise >= _smallest_share_of_swing(trend, width << level) * swing:
                    trends.append(trend)
        return trends

    def _follow_sawtooth(self, t: float, value: float) -> None:
        """Remembers the length and the height of a rise once half of it has been given back."""
        start = self._rise_start
        if start and value < start.value + (self._rise_peak - start.value) / 2:
            self._sawtooth_s = max(self._sawtooth_s, t - start.t)
            self._sawtooth_height = max(self._sawtooth_height, self._rise_peak - start.value)
            self._rise_start = None
        elif trends := list(self._current()):
            if start is None or trends[-1].first.t < start.t:
                self._rise_start = trends[-1].first
            self._rise_peak = max(trend.last.value for trend in trends)


def _smallest_share_of_swing(trend: Trend[T], readings_per_part: int) -> float:
    gap_s = trend.span_s / ((PARTS - 1) * readings_per_part)
    is_sparse = gap_s >= SPARSE_FROM_GAP_S and readings_per_part < SPARSE_BELOW_READINGS_PER_PART
    return SMALLEST_SHARE_OF_SWING_IF_SPARSE if is_sparse else SMALLEST_SHARE_OF_SWING


def _merged(earlier: Point[T], later: Point[T]) -> Point[T]:
    lower = earlier if earlier.value < later.value else later
    top = max(later.top, earlier.top)
    return lower if lower.top == top else Point(lower.t, lower.value, lower.detail, top)


def _part_widths(level: int, points: int) -> range:
    """Returns how many points a part may have. A part of one point would repeat a window of the level below."""
    return range(2 if level else 1, points // PARTS + 1)


def _parts(points: list[Point[T]], width: int) -> list[list[Point[T]]]:
    return [points[at : at + width] for at in range(len(points) - PARTS * width, len(points), width)]


def _floor(part: list[Point[T]]) -> Point[T]:
    return min(part, key=_VALUE)


def _trend(floors: list[Point[T]], least: float) -> Trend[T] | None:
    """Returns the trend of these floors, if they rise steadily and do not level off."""
    increases = [later.value - earlier.value for earlier, later in pairwise(floors)]
    usual = median(increases)
    if usual * len(increases) < least or not _is_steady(increases, usual):
        return None
    increases = [usual if increase > JUMP_ABOVE * usual else increase for increase in increases]
    early_rise, late_rise = sum(increases[:COMPARED_INCREASES]), sum(increases[-COMPARED_INCREASES:])
    early_s = floors[COMPARED_INCREASES].t - floors[0].t
    late_s = floors[-1].t - floors[-1 - COMPARED_INCREASES].t
    if min(early_s, late_s) <= 0 or early_rise <= 0:
        return None
    rate_ratio = (late_rise / late_s) / (early_rise / early_s)
    if rate_ratio < LEVELLING_BELOW:
        return None
    rest = _rise_to_come(late_rise / COMPARED_INCREASES, rate_ratio)
    return Trend(floors[0], floors[PARTS // 2 - 1], floors[-1], sum(increases), rest)


def _is_steady(increases: list[float], usual: float) -> bool:
    """Decides whether the floors rise throughout. One increase may be flat, but not the last, and none a real drop."""
    flat = [index for index, increase in enumerate(increases) if increase < FLAT_BELOW * usual]
    return len(flat) <= 1 and len(increases) - 1 not in flat and min(increases) >= -usual


def _rise_to_come(last_increase: float, rate_ratio: float) -> float:
    """Sums the increases that are still to come, as a geometric series."""
    if rate_ratio >= SLOWING_BELOW:
        return math.inf
    parts_apart = PARTS - 1 - COMPARED_INCREASES  # This is the distance from the early increases to the late ones.
    ratio_per_part: float = rate_ratio ** (1 / parts_apart)
    return last_increase * ratio_per_part / (1 - ratio_per_part)
