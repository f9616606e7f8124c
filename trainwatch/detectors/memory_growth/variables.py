"""Decides which variables explain a growth, from the difference between two heap scans."""

from trainwatch.detectors.growth.symptoms import Growth
from trainwatch.history.gauges import GaugeName
from trainwatch.model.records import Inspection
from trainwatch.model.usage import GrowingVariable

# These are shares of what the process gained between the two scans. They are our choices, and are low because the
# sizes of variables are estimates, and the allocator takes more than the entries need.
SMALLEST_SHARE_OF_ONE = 0.1
SMALLEST_SHARE_OF_ALL = 0.35


def gained_bytes(variable: GrowingVariable, growth: Growth) -> int:
    """Returns what the variable gained of the sort of memory that grows."""
    return variable.more_gpu_bytes if growth.gauge.name is GaugeName.GPU_MEMORY else variable.more_bytes


def expected_bytes(growth: Growth, between_scans_s: float) -> float:
    """Returns what the process that grows the most should have gained between the two scans."""
    trend = growth.trend
    gain = 0.0 if growth.pid is None else growth.gains_by_pid().get(growth.pid, 0.0)
    rate = min(trend.rate, gain / trend.span_s) if gain > 0 else trend.rate
    return rate * between_scans_s


def explaining(growth: Growth, scan: Inspection | None) -> list[GrowingVariable]:
    """Returns the variables that explain the growth, the largest gain first.

    The size of an autograd graph cannot be measured, so kept graphs are blamed only where sizes explain nothing.
    """
    if scan is None or not scan.since_s:
        return []
    expected = expected_bytes(growth, scan.since_s)
    smallest = SMALLEST_SHARE_OF_ONE * expected
    large = [variable for variable in scan.variables if gained_bytes(variable, growth) >= smallest]
    if sum(gained_bytes(variable, growth) for variable in large) >= SMALLEST_SHARE_OF_ALL * expected:
        return sorted(large, key=lambda variable: gained_bytes(variable, growth), reverse=True)
    return [variable for variable in scan.variables if variable.has_graph and variable.more_entries > 0]


def room_when_full(growth: Growth, scan: Inspection | None) -> float | None:
    """Returns the memory that will be left once the caches or queues that explain the growth are full.

    It returns None if one of them has no size limit, or if they will not fit.
    """
    variables = explaining(growth, scan)
    if not variables or not all(_is_bounded(variable) for variable in variables):
        return None
    needed_bytes = sum(_bytes_until_full(variable, growth) for variable in variables)
    return growth.gauge.room - needed_bytes if needed_bytes < growth.gauge.room else None


def _is_bounded(variable: GrowingVariable) -> bool:
    return bool(variable.max_entries and variable.entries) and not variable.has_graph


def _bytes_until_full(variable: GrowingVariable, growth: Growth) -> float:
    free_entries = (variable.max_entries or 0) - variable.entries
    return free_entries * gained_bytes(variable, growth) / max(1, variable.more_entries)
