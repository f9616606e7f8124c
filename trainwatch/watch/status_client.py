"""Asks a run's watchers what the job is doing. It goes through the run's folder, so it works from any machine."""

import time
from pathlib import Path

from msgspec.structs import asdict, replace

from trainwatch.model.errors import TrainwatchError
from trainwatch.model.outputs import WatcherState, WatcherStatus
from trainwatch.model.snapshot import Snapshot
from trainwatch.report.status import Watched
from trainwatch.store import snapshots
from trainwatch.watch.lost_watcher import fate_of

POLL_EVERY_S = 0.1
# These limits trade a prompt `status` against calling a slow watcher silent. A watcher checks at each sample.
ANSWER_WITHIN_SAMPLES = 2
ANSWER_TAKES_S = 3.0
STACKS_TAKE_S = 12.0
LONGEST_WAIT_S = 30.0
LONGEST_PAUSE_S = 700.0  # A job that has not been restarted after this long no longer counts as restarting.


def pinned(run: Path) -> Path:
    """Returns the run's absolute path. It still leads to this run once the link `latest` has moved to another."""
    # A container's folder is reached through a link in /proc, which leads elsewhere once it is resolved.
    return run if run.parts[:2] == ("/", "proc") else run.resolve()


def await_first_snapshot(run: Path, watcher: str | None, within_s: float) -> None:
    """Gives a job that has just started some time to write its first snapshot, and raises if it does not."""
    deadline = time.monotonic() + within_s
    while not any(watcher in (None, snapshot.job.watcher) for snapshot in snapshots.snapshots_of(run)):
        if time.monotonic() > deadline:
            raise TrainwatchError(f"there is no status in {run}", f"To see its incidents, use trainwatch report {run}")
        time.sleep(POLL_EVERY_S)


def as_last_seen(run: Path, watcher: str | None = None) -> list[Watched]:
    """Returns each watcher's last snapshot, without asking for a new one.

    They are of the run's latest job, or of the job that has the named watcher, if two jobs have the same --out.
    """
    return [Watched(_state(snapshot), snapshot) for snapshot in _snapshots_of_job(run, watcher)]


def ask(run: Path, for_stacks: bool, watcher: str | None = None) -> list[Watched]:
    """Requests a fresh snapshot from each watcher, and waits a limited time for the answers."""
    watched = as_last_seen(run, watcher)
    if all(node.state == "ended" or _is_known_dead(node.now) for node in watched):
        return watched
    try:
        request = snapshots.ask(run, for_stacks)
    except OSError:  # The folder is a read-only copy, or another user's.
        return watched
    noticed_within_s = ANSWER_WITHIN_SAMPLES * watched[0].now.sample_interval_s
    answer_takes_s = STACKS_TAKE_S if for_stacks else ANSWER_TAKES_S
    latest = _wait_for_answers(run, watcher, request, min(noticed_within_s + answer_takes_s, LONGEST_WAIT_S))
    # Any new snapshot shows that its watcher is alive, even one that answers someone else's request.
    earlier = {node.now.job.watcher: node.now.unix_time for node in watched}
    alive = {snapshot.job.watcher for snapshot in latest if snapshot.unix_time != earlier.get(snapshot.job.watcher)}
    return [Watched(_state(snapshot, snapshot.job.watcher in alive), snapshot) for snapshot in latest]


def as_output(node: Watched, run: Path) -> WatcherStatus:
    """Returns the watcher as `--format json` shows it."""
    return WatcherStatus(**asdict(replace(node.now, timeline=None)), state=node.state, run=str(run))


def _snapshots_of_job(run: Path, watcher: str | None) -> list[Snapshot]:
    every = snapshots.snapshots_of(run)
    latest = snapshots.latest_attempt(every)
    # A job that has been restarted goes on under a later watcher.
    own = [snapshot for snapshot in every if snapshot.job.watcher == watcher and not snapshot.is_restarting]
    return own if own and own[0] not in latest else latest


def _wait_for_answers(run: Path, watcher: str | None, request: str, within_s: float) -> list[Snapshot]:
    deadline = time.monotonic() + within_s
    while True:
        time.sleep(POLL_EVERY_S)
        latest = _snapshots_of_job(run, watcher)
        are_all_in = all(
            snapshot.ending or snapshot.answers == request or _is_known_dead(snapshot) for snapshot in latest
        )
        if are_all_in or time.monotonic() > deadline:
            return latest


def _state(now: Snapshot, has_answered: bool | None = None) -> WatcherState:
    """Decides a watcher's state. `has_answered` is None if it was not asked."""
    if now.is_restarting and time.time() - now.unix_time < LONGEST_PAUSE_S and not _is_known_dead(now):
        return "restarting"
    if now.ending:
        return "ended"
    if has_answered:
        return "running"
    if fate_of(now.watcher, now.job.host, now.unix_time) != "alive":
        return "dead"
    return "running" if has_answered is None else "silent"


def _is_known_dead(now: Snapshot) -> bool:
    """Says whether the watcher's process is known to be gone. The age of its snapshot does not count."""
    return fate_of(now.watcher, now.job.host, time.time()) != "alive"
