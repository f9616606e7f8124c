"""Describes a growth that the rule has found, for the detectors and their explanations."""

from dataclasses import dataclass
from functools import cached_property

from trainwatch.history.gauges import Breakdown, Gauge, GaugeName
from trainwatch.history.trend import Trend

# Something is held responsible for a rise if it makes up at least this share, because then nothing else is larger.
MAJOR_SHARE = 0.5
# Allocated memory counts as constant while it changes by less than this share of the rise. This is our choice.
CONSTANT_BELOW_SHARE = 0.25


@dataclass(frozen=True)
class Growth:
    """A steady rise of one gauge, and what that means for its limit."""

    gauge: Gauge
    trend: Trend[Breakdown]
    left_s: float  # The time until the limit. It is infinite if the growth ends before that, or no limit is known.
    most_to_come: float  # The gauge cannot rise by more than this. It is usually infinite.
    is_own: bool = True  # The job causes the growth, and not another program.
    fraction_observed: float = 0.0  # The growth has lasted long enough to be reported once this reaches 1.

    @property
    def has_lasted(self) -> bool:
        return self.fraction_observed >= 1

    @property
    def fills_buffer(self) -> bool:
        return self.gauge.name is GaugeName.PRIVATE_MEMORY and fills_allocated_memory(self.trend)

    @cached_property
    def pid(self) -> int | None:
        """The process that gained the most."""
        before, after = self.trend.first.detail.by_pid, self.trend.last.detail.by_pid
        # A new process is compared with the smallest old one, because what every process starts with is no growth.
        smallest = min(before.values(), default=0.0)
        return max(after, key=lambda pid: after[pid] - before.get(pid, smallest), default=None)

    def gains_by_pid(self) -> dict[int, float]:
        """Returns what each process gained, for those that lived through the whole window."""
        before, after = self.trend.first.detail.by_pid, self.trend.last.detail.by_pid
        return {pid: amount - before[pid] for pid, amount in after.items() if pid in before}


def is_copy_on_write(trend: Trend[Breakdown]) -> bool:
    """Decides whether the rise comes from forked processes that copy their parent's pages."""
    return trend.last.detail.copied_bytes - trend.first.detail.copied_bytes >= MAJOR_SHARE * trend.rise


def fills_allocated_memory(trend: Trend[Breakdown]) -> bool:
    """Decides whether the job only touches memory that it allocated earlier, as when it fills a replay buffer."""
    before_bytes, after_bytes = trend.first.detail.reserved_bytes, trend.last.detail.reserved_bytes
    is_constant = abs(after_bytes - before_bytes) < CONSTANT_BELOW_SHARE * trend.rise
    return is_constant and after_bytes > 0 and not is_copy_on_write(trend)
