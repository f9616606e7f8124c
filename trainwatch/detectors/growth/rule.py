"""Growth counts once it has lasted. The further away the limit, the longer it is given to level off."""

import math

from trainwatch.detectors.growth.symptoms import OWN_SHARE, Growth, fills_reserve, is_copying
from trainwatch.history.gauges import SHM, Breakdown, Gauge, GaugeName
from trainwatch.history.history import History
from trainwatch.history.trend import Trend

# Growth is watched for this share of the time that it leaves.
WATCHED_SHARE = 1 / 10
WATCHED_SHARE_WITHOUT_STEPS = 1 / 3  # validation gives back what it gathers
OF_HORIZON_IF_OTHERS_FILL = 1 / 12
LEVEL_BELOW = 0.2  # of the rate that was reported


def longest_observed(history: History, gauge: Gauge) -> Growth | None:
    """Of the windows that are ripe, the longest."""
    found = [growth for trend in gauge.series.trends() if (growth := _judge(history, gauge, trend))]
    return max(found, key=lambda each: (min(each.fraction_observed, 1), each.trend.span_s), default=None)


def soonest(history: History, gauge: Gauge) -> Growth | None:
    """Of the windows that are ripe, the one that says the least time is left."""
    found = [growth for trend in gauge.series.trends() if (growth := _judge(history, gauge, trend))]
    return min((each for each in found if each.fraction_observed >= 1), key=lambda each: each.left_s, default=None)


def near_s(history: History) -> float:
    """The job must get all of its grace, and it takes a few readings to be sure."""
    return 1.5 * history.settings.stop.grace_s + 8 * history.settings.sample_interval_s


def concerns_the_job(history: History, growth: Growth, files_are_its_own: bool) -> bool:
    """A disk that others fill does so only once it is nearly full."""
    soon_s = OF_HORIZON_IF_OTHERS_FILL * history.settings.growth.disk_horizon_s
    return growth.is_own or files_are_its_own or growth.left_s <= soon_s


def grew_in_training(history: History, trend: Trend[Breakdown]) -> bool:
    return history.trained_at >= trend.last.t - trend.span_s / 2


def is_given_back(growth: Growth, gauge: Gauge) -> bool:
    return gauge.series.recent[-1].value < growth.trend.last.value - growth.trend.rise / 2


def has_levelled_off(growth: Growth, gauge: Gauge) -> bool:
    trend = growth.trend
    rate = gauge.series.rate_over(trend.span_s, since=trend.last.t - trend.span_s / 4)
    return rate is not None and rate < LEVEL_BELOW * trend.rate


def _judge(history: History, gauge: Gauge, trend: Trend[Breakdown]) -> Growth | None:
    settings, first, last = history.settings.growth, trend.first.detail, trend.last.detail
    rest = _bound(history, gauge, trend)
    # A spike, such as a checkpoint's, is not the level.
    recent = list(gauge.series.recent)[-8:]
    level = min(each.value + trend.rate * (history.now - each.t) for each in recent)
    room = gauge.room + recent[-1].value - level
    # The gauge follows one process, but the limit on threads is for all of them.
    of_all = (last.cross_check - first.cross_check) / trend.span_s if gauge.traits.has_joint_limit else 0.0
    left_s = math.inf if rest < room else max(0.0, room) / max(trend.rate, of_all)
    is_own = gauge.traits.is_job_only or (last.cross_check - first.cross_check >= OWN_SHARE * trend.rise)
    if gauge.name == GaugeName.SHARED_MEMORY and not is_own:
        return None  # it only touches what was there
    if gauge.name == GaugeName.PRIVATE_MEMORY and fills_reserve(trend) and left_s == math.inf:
        return None  # a buffer that was allocated whole, and will fit
    if gauge.name == GaugeName.PROCESSES and not history.is_training:
        return None
    if gauge.path and not (gauge.path == SHM and is_own) and left_s > settings.disk_horizon_s:
        return None  # disks are there to be written to
    trains = grew_in_training(history, trend)
    bar_ends_at = history.step_counters.bar_ends_at or -math.inf
    if gauge.traits.is_memory and not trains and -trend.span_s / 4 < bar_ends_at - history.now < left_s / 2:
        return None  # an evaluation gathers its results, and will be over in time
    watched_s = left_s * (WATCHED_SHARE if trains else WATCHED_SHARE_WITHOUT_STEPS)
    if trend.rest < room:  # it is slowing, which earns it time but promises nothing
        watched_s = math.inf
    needed_s = min(max(watched_s, min(settings.hold_s, 2 * left_s)), max(settings.patience_s, settings.hold_s))
    return Growth(gauge, trend, left_s, rest, is_own, trend.span_s / max(needed_s, 1e-3))


def _bound(history: History, gauge: Gauge, trend: Trend[Breakdown]) -> float:
    """The most that can still come. The machine's memory in use has the bound of the job's, if that is what rises."""
    is_private = gauge.name in (GaugeName.PRIVATE_MEMORY, GaugeName.USED_MEMORY)
    is_private &= trend.last.detail.private_bytes - trend.first.detail.private_bytes >= OWN_SHARE * trend.rise
    held = history.gauges.latest.processes if history.gauges.latest and is_private else []
    if held and is_copying(trend):
        return sum(each.inherited_bytes or 0 for each in held)
    if held and fills_reserve(trend):
        return sum(max(0, each.reserved_bytes - each.private_bytes) for each in held)
    return math.inf
