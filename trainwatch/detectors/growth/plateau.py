"""Decides when growth that was reported is over.

Nothing grows in a job that has ended, hangs or pauses, and a job gives all back as it exits. So only the time in which
the job still does its work counts.
"""

from trainwatch.detectors.growth import rule
from trainwatch.detectors.growth.symptoms import Growth
from trainwatch.history.gauges import Gauge
from trainwatch.history.history import History
from trainwatch.model import words

# These are multiples of the time for which it had grown when it was reported. Memory is often taken in jumps that come
# ever further apart, and an incident that is resolved late does no harm.
LEVEL_FOR = 2
GONE_FOR = 1 / 4
TIMES_AN_EARLIER_PAUSE = 2


class Plateau:
    def __init__(self, history: History, growth: Growth, earlier_pause_s: float) -> None:
        """`earlier_pause_s` is how long it once stayed level, and then grew again."""
        self.level_since: float | None = None
        self._history, self._growth, self._earlier_pause_s = history, growth, earlier_pause_s
        self._was_training = rule.grew_in_training(history, growth.trend)
        self._worked_at = self._last_work()
        self._level_s = self._gone_s = 0.0
        self._was_gone = False

    def outcome(self, gauge: Gauge) -> str | None:
        """To be asked after each reading. It is None while the incident stays open."""
        history, growth, span_s = self._history, self._growth, self._growth.trend.span_s
        worked_s = self._work_since_last_reading()
        is_gone = rule.is_given_back(growth, gauge)
        # The step just before a fall may have been the job's last.
        self._gone_s = self._gone_s + worked_s if is_gone and self._was_gone else 0.0
        self._was_gone = is_gone
        if self._gone_s >= GONE_FOR * span_s:
            self.level_since = None
            if growth.pid is not None and growth.pid not in history.processes.live:
                return "The process that grew has ended, and the job went on."
            return "Much of the growth was given back, and the job went on."
        if is_gone or not rule.has_levelled_off(growth, gauge) or rule.longest_observed(history, gauge):
            self.level_since, self._level_s = None, 0.0
            return None
        if self.level_since is None:
            self.level_since = history.now - span_s
        else:
            self._level_s += worked_s
        if self._level_s < max(LEVEL_FOR * span_s, TIMES_AN_EARLIER_PAUSE * self._earlier_pause_s - span_s):
            return None
        lasted = words.duration(history.now - self.level_since)
        return f"It has levelled off: for {lasted} it grew at under {rule.LEVEL_BELOW:.0%} of that rate."

    def _work_since_last_reading(self) -> float:
        """A gap between two steps counts only up to twice the usual one."""
        history, before, self._worked_at = self._history, self._worked_at, self._last_work()
        longest_s = max(4 * history.settings.sample_interval_s, 2 * history.progress.long_gap_s)
        return min(max(0.0, self._worked_at - before), longest_s)

    def _last_work(self) -> float:
        history = self._history
        if self._was_training:
            return history.trained_at
        if history.progress.stepped_at is not None:
            return history.progress.stepped_at
        return history.now  # This job shows no steps, so being alive has to do.
