"""Measures how fast a count advances, and predicts the time for the rest of it.

The speed is that of the last minutes, so it follows a slowdown. Pauses, such as evaluations and checkpoints, are rare,
so they are counted over the whole run and expected again as often.
"""

import math
from collections import deque
from statistics import median
from typing import NamedTuple

INTERVALS_KEPT = 40  # More would give a steadier speed, but follow a change later.
INTERVALS_TO_COMPARE = 3  # A pause can be told only from this many ordinary intervals.
PAUSE_FROM_TIMES_SLOWER = 1.5  # Steps vary by less than this.
# A slow spell of more intervals than this is a new speed.
LONGEST_PAUSE_INTERVALS = 3
# If this many intervals in a row are this much slower or faster, the earlier ones are forgotten.
INTERVALS_OF_A_CHANGE = 6
CHANGE_FROM_TIMES = 1.25
# Pauses that have not come again for this many times their usual distance were no habit.
PAUSES_OVER_AFTER_PERIODS = 2.5
# The last pause may come a little before or after the last step.
PAUSE_POSITION_TOLERANCE = 0.25


class _Interval(NamedTuple):
    seconds: float
    units: float

    @property
    def unit_s(self) -> float:
        return self.seconds / self.units


class Pace:
    def __init__(self, lag_s: float) -> None:
        """A count is read up to `lag_s` after the job has reached it."""
        self._lag_s = lag_s
        self._intervals: deque[_Interval] = deque(maxlen=INTERVALS_KEPT)
        self._slow: list[_Interval] = []  # These are a pause if the usual speed comes back.
        self._last: tuple[float, float] | None = None
        self._units = 0.0
        self._pauses = 0
        self._paused_s = self._first_pause_s = 0.0
        self._units_at_pause = 0.0

    @property
    def unit_s(self) -> float | None:
        """Returns the time of one unit without pauses, or None until one has been timed."""
        if not self._intervals:
            return None
        # The first intervals were taken in unchecked, and may include a compilation.
        usual_unit_s = min(self._usual_unit_s, 2 * self._intervals[-1].unit_s)
        ordinary = [interval for interval in self._intervals if not self._is_slow(interval, usual_unit_s)]
        return sum(interval.seconds for interval in ordinary) / sum(interval.units for interval in ordinary)

    @property
    def _usual_unit_s(self) -> float:
        return median(interval.unit_s for interval in self._intervals)

    @property
    def _usual_pause_s(self) -> float:
        """The first evaluation or checkpoint often takes far longer, for its imports and its compilation."""
        if self._pauses < 2:
            return self._paused_s
        return min(self._paused_s / self._pauses, (self._paused_s - self._first_pause_s) / (self._pauses - 1))

    def add(self, t: float, count: float, excused_until: float) -> None:
        """Takes the count at one sample. Time in which the job was suspended says nothing of its speed."""
        last, self._last = self._last, (t, count)
        if last is None or last[0] < excused_until or t <= last[0] or count <= last[1]:
            return
        interval = _Interval(t - last[0], count - last[1])
        if len(self._intervals) >= INTERVALS_TO_COMPARE and self._is_slow(interval, self._usual_unit_s):
            self._slow.append(interval)
            if len(self._slow) > LONGEST_PAUSE_INTERVALS:
                self._intervals.clear()
                self._intervals.extend(self._slow)
                self._slow.clear()
        else:
            self._end_pause()
            self._intervals.append(interval)
            self._follow_change()
        self._units += interval.units

    def time_for(self, units: float, now: float, with_pauses: bool) -> float | None:
        """Returns how long after `now` the count will have advanced by `units` from its last value."""
        unit_s = self.unit_s
        if unit_s is None or self._last is None:
            return None
        pauses, pause_s, units_at_pause = self._pauses, self._usual_pause_s, self._units_at_pause
        passed_s = now - self._last[0]
        if self._slow and not pauses:
            pauses, pause_s, units_at_pause = 1, self._slow_excess_s(), self._units
        elif self._slow:  # The pause that was due is under way.
            passed_s += self._slow_excess_s()
        ahead_s, may_have_passed_s = 0.0, median(interval.seconds for interval in self._intervals)
        since_pause = self._units - units_at_pause
        if pauses and with_pauses and since_pause <= PAUSES_OVER_AFTER_PERIODS * units_at_pause / pauses:
            period = max(units_at_pause / pauses, since_pause - sum(interval.units for interval in self._slow))
            ahead_s = math.floor((since_pause + units) / period + PAUSE_POSITION_TOLERANCE) * pause_s
            may_have_passed_s += min(ahead_s, pause_s)
        return max(0.0, units * unit_s + ahead_s - min(passed_s, may_have_passed_s))

    def _is_slow(self, interval: _Interval, usual_unit_s: float) -> bool:
        usual_s = usual_unit_s * interval.units
        return interval.seconds > max(PAUSE_FROM_TIMES_SLOWER * usual_s, usual_s + self._lag_s)

    def _follow_change(self) -> None:
        latest = list(self._intervals)[-INTERVALS_OF_A_CHANGE:]
        usual_unit_s = self._usual_unit_s
        factors = [interval.unit_s / usual_unit_s for interval in latest]
        if min(factors) > CHANGE_FROM_TIMES or max(factors) < 1 / CHANGE_FROM_TIMES:
            self._intervals = deque(latest, maxlen=INTERVALS_KEPT)

    def _slow_excess_s(self) -> float:
        usual_unit_s = self._usual_unit_s
        return sum(interval.seconds - usual_unit_s * interval.units for interval in self._slow)

    def _end_pause(self) -> None:
        if self._slow:
            self._first_pause_s = self._first_pause_s or self._slow_excess_s()
            self._pauses += 1
            self._paused_s += self._slow_excess_s()
            self._units_at_pause = self._units
            self._slow.clear()
