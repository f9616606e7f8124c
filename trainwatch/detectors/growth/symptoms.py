"""What the rules find in the history, and the diagnosis explains."""

from dataclasses import dataclass
from functools import cached_property
from typing import Literal

from trainwatch.history.gauges import Breakdown, Gauge, GaugeName
from trainwatch.history.step_times import Block, Phase
from trainwatch.history.trend import Trend
from trainwatch.model.step_stats import RunSummary
from trainwatch.model.usage import Headroom

OWN_SHARE = 0.5
UNRESERVED_BELOW = 0.25


@dataclass(frozen=True)
class Growth:
    gauge: Gauge
    trend: Trend[Breakdown]
    left_s: float  # infinite where it ends by itself, or no limit is known
    rest: float  # the most that can still come
    is_own: bool = True
    fraction_observed: float = 0.0  # how much of the time that it must last has passed

    @property
    def is_copying(self) -> bool:
        return is_copying(self.trend)

    @property
    def fills_reserve(self) -> bool:
        return self.gauge.name == GaugeName.PRIVATE_MEMORY and fills_reserve(self.trend)

    @cached_property
    def pid(self) -> int | None:
        """The process that gained the most."""
        before, after = self.trend.first.detail.by_pid, self.trend.last.detail.by_pid
        unlisted = min(before.values(), default=0.0)  # What any process starts with is no growth.
        return max(after, key=lambda pid: after[pid] - before.get(pid, unlisted), default=None)


@dataclass(frozen=True)
class Emergency:
    form: Literal["running out", "thrashing", "nearly gone"]
    memory: Headroom
    growth: Growth | None = None
    stalled_share: float = 0.0


@dataclass(frozen=True)
class Slowdown:
    phase: Phase
    window: list[Block]
    since: float
    is_sudden: bool
    earlier: RunSummary | None = None  # where it is that run, and not its own baseline, that it is slower than


def is_copying(trend: Trend[Breakdown]) -> bool:
    return trend.last.detail.copied_bytes - trend.first.detail.copied_bytes >= OWN_SHARE * trend.rise


def fills_reserve(trend: Trend[Breakdown]) -> bool:
    first, last = trend.first.detail, trend.last.detail
    is_flat = abs(last.reserved_bytes - first.reserved_bytes) < UNRESERVED_BELOW * trend.rise
    return is_flat and last.reserved_bytes > 0 and not is_copying(trend)
