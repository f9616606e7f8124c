"""Decides when a growth that was reported is over.

Nothing grows in a job that has ended, hangs or pauses, and a job frees everything as it exits. So only the time in
which the job still does its work counts.
"""

from trainwatch.detectors.growth import rule
from trainwatch.detectors.growth.symptoms import Growth
from trainwatch.history.gauges import Gauge
from trainwatch.history.history import History
from trainwatch.model import words

# These values are our choices. They lean towards waiting, because memory is often taken in jumps that come ever further
# apart, and an incident that is resolved late does no harm.
LEVEL_BELOW_SHARE = 0.2  # A gauge is level while it grows at less than this share of the reported rate.
FREED_FROM_SHARE = 0.5  # The growth counts as freed once the gauge has fallen by this share of the reported rise.
# These three are multiples of the window, which is how long the gauge had grown when it was reported.
LEVEL_FOR_WINDOWS = 2
FREED_FOR_WINDOWS = 1 / 4
MOST_OVERLAP_WINDOWS = 1 / 4  # A level stretch may reach back this far into the reported growth.
# Growth that has come back after a pause must stay level for this multiple of that pause.
TIMES_THE_EARLIER_PAUSE = 2
# A gap between two steps counts as work for at most the longer of these. A longer gap may be a hang.
MOST_WORK_SAMPLES = 4
MOST_WORK_GAPS = 2


class Plateau:
    """Follows one reported growth until it has levelled off or was freed."""

    def __init__(self, history: History, growth: Growth, earlier_pause_s: float) -> None:
        """`earlier_pause_s` is how long the gauge once stayed level before it grew again."""
        self.level_since: float | None = None
        self._history, self._growth = history, growth
        window_s = growth.trend.span_s
        # One window has already passed when a gauge is first seen to be level.
        self._needed_level_s = max(LEVEL_FOR_WINDOWS * window_s, TIMES_THE_EARLIER_PAUSE * earlier_pause_s - window_s)
        self._was_training = rule.grew_in_training(history, growth.trend)
        self._worked_at = self._last_work_at()
        self._level_s = 0.0
        self._freed_s = 0.0
        self._was_freed = False

    def outcome(self, gauge: Gauge) -> str | None:
        """Returns how the growth ended, or None while it has not. It must be called after each reading."""
        window_s = self._growth.trend.span_s
        worked_s = self._work_since_last_reading()
        is_freed = self._is_freed(gauge)
        # The step just before a fall may have been the job's last, so the first low reading adds no time.
        self._freed_s = self._freed_s + worked_s if is_freed and self._was_freed else 0.0
        self._was_freed = is_freed
        if self._freed_s >= FREED_FOR_WINDOWS * window_s:
            self.level_since = None
            return self._describe_fall()
        if is_freed or not self._is_level(gauge):
            self.level_since = None
            self._level_s = 0.0
            return None
        if self.level_since is None:
            self.level_since = self._history.now - window_s
        else:
            self._level_s += worked_s
        if self._level_s < self._needed_level_s:
            return None
        lasted = words.duration(self._history.now - self.level_since)
        return f"The growth has levelled off: for {lasted} it was below {LEVEL_BELOW_SHARE:.0%} of the reported rate."

    def _is_freed(self, gauge: Gauge) -> bool:
        trend = self._growth.trend
        return gauge.series.recent[-1].value < trend.last.value - FREED_FROM_SHARE * trend.rise

    def _is_level(self, gauge: Gauge) -> bool:
        trend = self._growth.trend
        rate = gauge.series.rate_over(trend.span_s, since=trend.last.t - MOST_OVERLAP_WINDOWS * trend.span_s)
        if rate is None or rate >= LEVEL_BELOW_SHARE * trend.rate:
            return False
        # A longer window may still show growth, if that comes in jumps.
        return rule.longest_observed(self._history, gauge) is None

    def _describe_fall(self) -> str:
        pid = self._growth.pid
        if pid is not None and pid not in self._history.processes.live:
            return "The process that grew has ended, and the job continued."
        return "Much of the growth was freed, and the job continued."

    def _work_since_last_reading(self) -> float:
        history, before = self._history, self._worked_at
        self._worked_at = self._last_work_at()
        longest_s = max(
            MOST_WORK_SAMPLES * history.settings.sample_interval_s, MOST_WORK_GAPS * history.progress.long_gap_s
        )
        return min(max(0.0, self._worked_at - before), longest_s)

    def _last_work_at(self) -> float:
        history = self._history
        if self._was_training:
            return history.trained_at
        if history.progress.stepped_at is not None:
            return history.progress.stepped_at
        return history.now  # This job shows no steps, so it counts as working while it is alive.
