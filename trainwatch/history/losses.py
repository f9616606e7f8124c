"""What became of the loss."""

import math
import re
from collections import deque
from dataclasses import dataclass, field
from statistics import median
from typing import NamedTuple

from trainwatch.history.printed_values import PrintedValues
from trainwatch.model.records import Output
from trainwatch.parse.metrics import Reading
from trainwatch.parse.workload_changes import model_named_in

SERIES_KEPT = 32
WINDOW = 5
# Diverged: this far above its best, and above where it began. 0.00001 to 0.001 is noise.
TIMES_BEST = 100.0
TIMES_FIRST = 10.0
# A loss that can be negative has no best level to measure by, and swings widely in reinforcement learning.
TIMES_SIGNED = 1000.0
# A model that ends this far above where it began was climbing. Less than that is noise.
TIMES_CLIMBING = 2.0
POINTS_KEPT = 50
SIGNS_TO_BELIEVE = 2  # One odd line does not make a GAN of the whole run.

_IS_ABOUT_A_CHECKPOINT = re.compile(r"(?i)sav(?:e|ing)|checkpoint")


class Point(NamedTuple):
    t: float
    step: float | None
    epoch: float | None
    value: float
    line: str
    gradient_norm: float | None = None
    heading: str = ""  # The model of a sweep that the output last announced.


@dataclass
class Episode:
    """Bad values, with no good one between them."""

    first: Point
    last: Point
    before: Point | None
    count: int = 1
    hidden: bool = False  # the loss itself is printed as finite
    confirmed: bool = False  # by the validation loss
    is_empty: bool = False  # Its cells in a file are empty.


@dataclass
class Series:
    source: str
    name: str
    rank: int | None
    last: Point | None = None
    earlier: Point | None = None
    non_finite: Episode | None = None
    longest_ended: Episode | None = None  # Of the runs of values that were not finite, and that a finite one followed.
    high: Episode | None = None
    zeros: Episode | None = None
    good_in_a_row: int = 0
    first_value: float = math.inf
    first_level: float | None = None
    best_level: float = math.inf
    adversarial_signs: int = 0
    lowest: float = math.inf
    first_since_count_began: float = 0.0
    decimal_comma: bool = False
    recent: deque[float] = field(default_factory=lambda: deque(maxlen=WINDOW))
    finite_points: deque[Point] = field(default_factory=lambda: deque(maxlen=POINTS_KEPT))

    def add(self, point: Point, reading: Reading) -> None:
        value, last = point.value, self.last
        # A bar is redrawn with the new step before it gets the new loss.
        if last and point.step is not None and last[1:3] == point[1:3]:
            last = self.earlier
        self.earlier = last
        # The Transformers Trainer leaves NaN out of its mean, which then is 0 or stands still.
        hidden = (
            math.isfinite(value)
            and not math.isfinite(reading.gradient_norm or 0.0)
            and (value == 0 or (last is not None and value == last.value))
        )
        if self.non_finite and self.non_finite.hidden and value == 0:
            hidden = True
        if value == 0 and not hidden and (point.step == 0 or self.non_finite):
            return  # a running mean of no values yet
        self.zeros = _extend(self.zeros, point, last) if value == 0 else None
        self.last = point
        if hidden or not math.isfinite(value):
            self.non_finite, self.good_in_a_row = _extend(self.non_finite, point, last), 0
            self.non_finite.hidden, self.non_finite.is_empty = hidden, reading.loss_is_empty
            return
        if self.non_finite and (not self.longest_ended or self.non_finite.count > self.longest_ended.count):
            self.longest_ended = self.non_finite
        self.non_finite = None
        self._add_finite(point, last, reading)

    def _add_finite(self, point: Point, last: Point | None, reading: Reading) -> None:
        value = point.value
        # Until a stream shows its decimal comma, `2,301` is read as 2301, and the levels are a thousand times off.
        if reading.decimal_comma != self.decimal_comma:
            self.decimal_comma, self.high = reading.decimal_comma, None
            self.begin_again(since=point.t)
        starts_over = last is not None and _count_starts_over(point, last)
        is_high = self._is_high(value)
        if last and is_high and self._is_next_model(point, last, starts_over):
            self.begin_again(since=point.t)
            is_high = False
        if starts_over and not is_high:
            self.first_since_count_began = value
        self.adversarial_signs += reading.adversarial
        may_climb = reading.adversarial or self.adversarial_signs >= SIGNS_TO_BELIEVE
        self.high = _extend(self.high, point, last) if is_high and not may_climb else None
        self.good_in_a_row = 0 if self.high else self.good_in_a_row + 1
        self.first_value = self.first_value if self.recent else value
        self.lowest = min(self.lowest, value)
        self.recent.append(value)
        self.finite_points.append(point)
        if len(self.recent) >= 3:
            level = median(self.recent)
            self.first_level = self.first_level or max(level, self.recent[0])
            self.best_level = min(self.best_level, level)

    def begin_again(self, since: float) -> None:
        """A new model may start far above the last. One that had diverged before is still held to the old levels."""
        if not self.high or self.high.first.t >= since:
            self.high, self.first_level, self.best_level = None, None, math.inf
            self.lowest, self.first_since_count_began = math.inf, 0.0
            self.recent.clear()
            self.finite_points.clear()

    def validation_was_not_finite(self) -> None:
        if self.zeros and not self.non_finite:
            self.non_finite, self.zeros.hidden, self.good_in_a_row = self.zeros, True, 0
        if self.non_finite:
            self.non_finite.confirmed = True

    def _is_high(self, value: float) -> bool:
        if self.first_level is None:
            return False
        if self.lowest < 0:
            return value > TIMES_SIGNED * max(abs(self.first_level), -self.lowest)
        return value > max(TIMES_BEST * self.best_level, TIMES_FIRST * (self.first_level or math.inf))

    def _is_next_model(self, point: Point, last: Point, starts_over: bool) -> bool:
        """As in a sweep: the output names another model, or the count starts over and no climb was under way."""
        if self.high:
            return False
        if point.heading != last.heading or model_named_in(point.line) != model_named_in(last.line):
            return True
        began_at = max(abs(self.first_level or 0.0), self.first_since_count_began)
        return starts_over and last.value <= TIMES_CLIMBING * began_at


class Losses:
    def __init__(self) -> None:
        self.series: dict[tuple[str, str, int | None], Series] = {}
        self.count = 0
        self._heading = ""
        # TensorBoard's files come late, and count their steps in their own way.
        self._printed, self._logged = PrintedValues(), PrintedValues()

    @property
    def position(self) -> PrintedValues:
        return self._logged if self._printed.loss is None and self._logged.loss is not None else self._printed

    def read(self, output: Output, reading: Reading, line: str) -> None:
        position = self._logged if output.scalars else self._printed
        if reading.loss is None and reading.training and reading.nan_steps:
            reading = reading._replace(loss=math.nan)  # Megatron leaves the loss out when every step was NaN
        position.read(reading, line)
        if (loss := reading.loss) is not None:
            self.count += 1
            series = self._series(output.source, reading)
            point = Point(output.t, position.step, position.epoch, loss, line, reading.gradient_norm, self._heading)
            last = series.last
            redrawn = last and reading.step is not None and last[1:3] == point[1:3] and repr(last.value) == repr(loss)
            if not redrawn:
                series.add(point, reading)
        if reading.validation_loss is not None and not math.isfinite(reading.validation_loss):
            for series in self.series.values():
                series.validation_was_not_finite()

    def read_heading(self, line: str) -> None:
        """A line with no loss may announce the next model of a sweep."""
        if (model := model_named_in(line)) and not _IS_ABOUT_A_CHECKPOINT.search(line):
            self._heading = model

    def begin_again(self, since: float) -> None:
        for series in self.series.values():
            series.begin_again(since)

    def _series(self, source: str, reading: Reading) -> Series:
        name = reading.loss_name or next(reversed(self.series), ("", "loss"))[1]
        key = (source, name, reading.rank)
        series = self.series.pop(key) if key in self.series else Series(source, name, reading.rank)
        self.series[key] = series
        if len(self.series) > SERIES_KEPT:
            del self.series[next(iter(self.series))]
        return series


def _count_starts_over(point: Point, last: Point) -> bool:
    now, before = (point.step, last.step) if point.epoch == last.epoch else (point.epoch, last.epoch)
    return now is not None and before is not None and now <= before / 2 and now < before


def _extend(episode: Episode | None, point: Point, before: Point | None) -> Episode:
    if episode is None:
        return Episode(point, point, before)
    episode.last, episode.count = point, episode.count + 1
    return episode
