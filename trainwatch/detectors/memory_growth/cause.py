"""Decides which sort of memory grows."""

from trainwatch.detectors.growth.symptoms import MAJOR_SHARE, Growth, is_copy_on_write
from trainwatch.history.gauges import GaugeName
from trainwatch.model.kinds import MemoryGrowthCause

# Fewer new processes than this may be ordinary helpers, such as one that saves a checkpoint. This is our choice.
FEWEST_NEW_PROCESSES = 3

_CAUSE_OF_GAUGE: dict[GaugeName, MemoryGrowthCause] = {
    GaugeName.SHARED_MEMORY: "shared_memory",
    GaugeName.PROCESSES: "process_count",
    GaugeName.GPU_MEMORY: "gpu_memory",
}


def cause_of(growth: Growth) -> MemoryGrowthCause:
    if growth.gauge.name is not GaugeName.PRIVATE_MEMORY:
        return _CAUSE_OF_GAUGE[growth.gauge.name]
    if _is_in_new_processes(growth):
        return "process_count"
    return "copy_on_write" if is_copy_on_write(growth.trend) else "heap"


def _is_in_new_processes(growth: Growth) -> bool:
    """Decides whether processes keep being started, and hold most of the growth."""
    trend = growth.trend
    count = trend.last.detail.process_count
    if count - trend.first.detail.process_count < FEWEST_NEW_PROCESSES:
        return False
    if count <= trend.middle.detail.process_count:
        return False  # The workers were started once, early in the window.
    return sum(growth.gains_by_pid().values()) < MAJOR_SHARE * trend.rise
