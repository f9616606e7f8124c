"""Something is about to run out: memory, or the room for the next checkpoint."""

from trainwatch.detectors.growth import rule as growth_rule
from trainwatch.detectors.growth.symptoms import Emergency
from trainwatch.history.bursts import Burst
from trainwatch.history.gauges import HEADROOMS_KEPT, GaugeName
from trainwatch.history.history import History
from trainwatch.model.usage import Headroom

# A machine begins to freeze before its last page is taken.
RESERVE_SHARE = 0.02
LARGEST_RESERVE_BYTES = 512 * 10**6
THRASHING_ROOM_SHARE = 0.1
THRASHING_FROM = 0.2  # of the time
REREADING_ROOM_BYTES = 500 * 10**6  # with more, it only streams a large dataset
REREADING_FROM_BYTES_PER_S = 10**6
SETTLE_SHARE = 1 / 6  # of growth.hold: an old checkpoint is deleted after the new one is written


def memory_emergency(history: History, room_when_full: float | None = None) -> Emergency | None:
    """`room_when_full` is what will be left, where the growth is known to be a cache with a size of its own."""
    headrooms = history.gauges.headrooms
    if len(headrooms) < 2:
        return None
    (first_at, first), (last_at, last) = headrooms[0], headrooms[-1]
    reserve = min(RESERVE_SHARE * last.limit_bytes, LARGEST_RESERVE_BYTES)
    most_room = max(each.room_bytes for _, each in headrooms)
    climbs = [
        found
        for name in (GaugeName.PRIVATE_MEMORY, GaugeName.SHARED_MEMORY, GaugeName.USED_MEMORY)
        if (gauge := history.gauges.get(name))
        and gauge.room == last.room_bytes
        and (found := growth_rule.soonest(history, gauge))
    ]
    near = [each for each in climbs if each.left_s - reserve / each.trend.rate <= growth_rule.near_s(history)]
    is_as_expected = room_when_full is not None and last.room_bytes >= max(reserve, room_when_full / 2)
    if near and not is_as_expected:
        return Emergency("running out", last, near[0])
    # On a machine that thrashes, readings come late.
    if len(headrooms) < HEADROOMS_KEPT and last_at - first_at < 2 * HEADROOMS_KEPT * history.settings.sample_interval_s:
        return None
    if first.stalled_s is not None and last.stalled_s is not None and first.cgroup == last.cgroup:
        share = (last.stalled_s - first.stalled_s) / (last_at - first_at)
        if most_room < REREADING_ROOM_BYTES:
            share += _rereading_s(first, last, last_at - first_at) / (last_at - first_at)
        if share >= THRASHING_FROM and most_room < THRASHING_ROOM_SHARE * last.limit_bytes:
            return Emergency("thrashing", last, next(iter(climbs), None), min(share, 1.0))
    return Emergency("nearly gone", last) if most_room < reserve else None


def _rereading_s(first: Headroom, last: Headroom, seconds: float) -> float:
    """The kernel counts most of the wait for evicted pages as a wait for storage."""
    if (
        first.refaulted_bytes is None
        or last.refaulted_bytes is None
        or first.io_stalled_s is None
        or last.io_stalled_s is None
    ):
        return 0.0
    waited_s = last.io_stalled_s - first.io_stalled_s
    is_rereading = last.refaulted_bytes - first.refaulted_bytes >= REREADING_FROM_BYTES_PER_S * seconds
    return waited_s if is_rereading and waited_s >= seconds / 2 else 0.0


def will_not_fit(history: History, path: str) -> Burst | None:
    """The last large write, if there is no room for its like."""
    bursts, gauge = history.gauges.bursts[path], history.gauges.get(GaugeName.DISK_SPACE, path)
    if not (gauge and bursts.ended) or bursts.size_so_far:
        return None
    last = bursts.ended[-1]
    has_settled = history.now - last.ended_at >= SETTLE_SHARE * history.settings.growth.hold_s
    return last if has_settled and gauge.room < last.size_bytes else None
