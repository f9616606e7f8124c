"""Asks a run's watchers what the job is doing. It goes through the run's folder, so it works from any machine."""

import time
from pathlib import Path

from trainwatch.model.snapshot import Snapshot
from trainwatch.report.status import State, Watched
from trainwatch.store import snapshots
from trainwatch.watch.lost_watcher import fate_of

ANSWER_WITHIN_SAMPLES = 2
ANSWER_TAKES_S = 3.0
STACKS_TAKE_S = 12.0
LONGEST_WAIT_S = 30.0
LONGEST_PAUSE_S = 700.0  # before a restart


def as_last_seen(run: Path) -> list[Watched]:
    return [Watched(_state(each), each) for each in snapshots.latest_attempt(snapshots.snapshots_of(run))]


def ask(run: Path, for_stacks: bool) -> list[Watched]:
    watched = as_last_seen(run)
    if all(each.state == "ended" or _is_known_dead(each.now) for each in watched):
        return watched
    try:
        request = snapshots.ask(run, for_stacks)
    except OSError:  # a copy, or another user's folder
        return watched
    began = time.monotonic()
    wait_s = ANSWER_WITHIN_SAMPLES * watched[0].now.sample_interval_s + (
        STACKS_TAKE_S if for_stacks else ANSWER_TAKES_S
    )
    earlier = {each.now.job.watcher: each.now.unix_time for each in watched}
    while True:
        time.sleep(0.1)
        latest = snapshots.latest_attempt(snapshots.snapshots_of(run))
        awaited = [each for each in latest if not (each.ending or each.answers == request or _is_known_dead(each))]
        if not awaited or time.monotonic() - began > min(wait_s, LONGEST_WAIT_S):
            break
    # An answer to someone else's request shows life just as well.
    has_spoken = {each.job.watcher for each in latest if each.unix_time != earlier.get(each.job.watcher)}
    return [Watched(_state(each, each.job.watcher in has_spoken), each) for each in latest]


def _state(now: Snapshot, has_spoken: bool | None = None) -> State:
    if now.is_restarting and time.time() - now.unix_time < LONGEST_PAUSE_S and not _is_known_dead(now):
        return "restarting"
    if now.ending or has_spoken:
        return "ended" if now.ending else "running"
    if fate_of(now.watcher, now.job.host, now.unix_time) != "alive":
        return "dead"
    return "running" if has_spoken is None else "silent"


def _is_known_dead(now: Snapshot) -> bool:
    """Whatever its clock says."""
    return fate_of(now.watcher, now.job.host, time.time()) != "alive"
