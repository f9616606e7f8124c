"""Decides whether memory is about to run out, whichever program uses it."""

from dataclasses import dataclass
from enum import Enum, auto

from trainwatch.detectors.growth import rule
from trainwatch.detectors.growth.symptoms import Growth
from trainwatch.history.gauges import HEADROOMS_KEPT, GaugeName
from trainwatch.history.history import History
from trainwatch.model.usage import Headroom

# These values are our choices. Looser ones warn earlier, and more often about a job that would have survived.
# A machine begins to freeze before its last page is taken, so the smaller of these two counts as already gone.
RESERVE_SHARE = 0.02
LARGEST_RESERVE_BYTES = 512 * 10**6
# Memory thrashes if every task waits for it for the first share of the time, while less than the second share is free.
THRASHING_FROM_TIME_SHARE = 0.2
THRASHING_BELOW_FREE_SHARE = 0.1
# Reading evicted pages again counts as thrashing only within these three bounds.
REREADING_BELOW_FREE_BYTES = 500 * 10**6  # With more free, the job probably only streams a large dataset.
REREADING_FROM_BYTES_PER_S = 10**6
REREADING_FROM_TIME_SHARE = 0.5
# A bounded cache is trusted to stop growing while this share of the memory that it should leave is still free.
EXPECTED_ROOM_SHARE = 0.5
SAMPLES_PER_READING = 2  # Memory is read at every second sample.

# The job's own gauges come first, because they can name a process.
_MEMORY_GAUGES = (GaugeName.PRIVATE_MEMORY, GaugeName.SHARED_MEMORY, GaugeName.USED_MEMORY)


class Form(Enum):
    """Says how the lack of memory shows."""

    RUNNING_OUT = auto()  # Usage grows, and will soon reach the limit.
    THRASHING = auto()
    NEARLY_FULL = auto()  # Usage stays just below the limit.


@dataclass(frozen=True)
class Emergency:
    """A lack of memory that may soon end the job."""

    form: Form
    memory: Headroom
    growth: Growth | None = None
    stalled_share: float = 0.0  # Every task waited for memory for this share of the time.


def find_emergency(history: History, room_when_full: float | None = None) -> Emergency | None:
    """`room_when_full` is the memory that will be left, if the growth is known to be a cache with a size limit."""
    headrooms = history.gauges.headrooms
    if len(headrooms) < 2:
        return None
    _, memory = headrooms[-1]
    reserve_bytes = min(RESERVE_SHARE * memory.limit_bytes, LARGEST_RESERVE_BYTES)
    growths = _growths_towards(history, memory)
    near = [growth for growth in growths if growth.left_s - reserve_bytes / growth.trend.rate <= rule.near_s(history)]
    if near and not _cache_will_fit(memory, reserve_bytes, room_when_full):
        return Emergency(Form.RUNNING_OUT, memory, near[0])
    if not _has_enough_readings(history):
        return None
    most_free_bytes = max(headroom.room_bytes for _, headroom in headrooms)
    if most_free_bytes < THRASHING_BELOW_FREE_SHARE * memory.limit_bytes:
        stalled_share = _stalled_share(history, most_free_bytes)
        if stalled_share >= THRASHING_FROM_TIME_SHARE:
            return Emergency(Form.THRASHING, memory, growths[0] if growths else None, stalled_share)
    return Emergency(Form.NEARLY_FULL, memory) if most_free_bytes < reserve_bytes else None


def _growths_towards(history: History, memory: Headroom) -> list[Growth]:
    """Returns the lasting growths whose limit is this memory, and not the size of /dev/shm."""
    gauges = [gauge for name in _MEMORY_GAUGES if (gauge := history.gauges.get(name))]
    growths = [rule.soonest(history, gauge) for gauge in gauges if gauge.room == memory.room_bytes]
    return [growth for growth in growths if growth]


def _cache_will_fit(memory: Headroom, reserve_bytes: float, room_when_full: float | None) -> bool:
    if room_when_full is None:
        return False
    return memory.room_bytes >= max(reserve_bytes, EXPECTED_ROOM_SHARE * room_when_full)


def _has_enough_readings(history: History) -> bool:
    """On a machine that thrashes, readings come late. So fewer are enough if they cover the same time."""
    headrooms = history.gauges.headrooms
    (first_at, _), (last_at, _) = headrooms[0], headrooms[-1]
    usual_s = SAMPLES_PER_READING * HEADROOMS_KEPT * history.settings.sample_interval_s
    return len(headrooms) >= HEADROOMS_KEPT or last_at - first_at >= usual_s


def _stalled_share(history: History, most_free_bytes: int) -> float:
    """Returns the share of the time in which every task waited for memory, or 0 if the kernel does not say."""
    (first_at, first), (last_at, last) = history.gauges.headrooms[0], history.gauges.headrooms[-1]
    if first.stalled_s is None or last.stalled_s is None or first.cgroup != last.cgroup:
        return 0.0
    elapsed_s = last_at - first_at
    stalled_s = last.stalled_s - first.stalled_s
    if most_free_bytes < REREADING_BELOW_FREE_BYTES:
        stalled_s += _rereading_s(first, last, elapsed_s)
    return min(stalled_s / elapsed_s, 1.0)


def _rereading_s(first: Headroom, last: Headroom, elapsed_s: float) -> float:
    """Returns the time spent reading evicted pages again. The kernel counts most of it as a wait for storage."""
    if first.refaulted_bytes is None or last.refaulted_bytes is None:
        return 0.0
    if first.io_stalled_s is None or last.io_stalled_s is None:
        return 0.0
    waited_s = last.io_stalled_s - first.io_stalled_s
    is_rereading = last.refaulted_bytes - first.refaulted_bytes >= REREADING_FROM_BYTES_PER_S * elapsed_s
    return waited_s if is_rereading and waited_s >= REREADING_FROM_TIME_SHARE * elapsed_s else 0.0
