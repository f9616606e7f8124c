"""Explains a run whose watcher died before it saw the job's end, from the last records that it wrote."""

import os
import time
from pathlib import Path
from typing import Literal

from trainwatch.detectors.crash.lost_watcher import write_incident
from trainwatch.history.history import History
from trainwatch.model.errors import TrainwatchError
from trainwatch.model.incident import Incident
from trainwatch.model.records import Started
from trainwatch.sensors import procfs
from trainwatch.store.peers import PeerFiles
from trainwatch.store.recording import read_end, recordings_in
from trainwatch.watch.replay import recorded_settings

LAST_RECORDS = 3000  # More would show a longer trend, and make `report` slower.
# A watcher on another machine or in a container counts as dead after this long. A shorter time would mistake a slow
# file system or a wrong clock for its death.
SILENT_FOR_S = 300.0


def missing_ending(run: Path, earlier: list[tuple[str, Incident]]) -> Incident | None:
    """Returns an incident for the folder's last run, or None if that run ended properly or is still running."""
    recordings = recordings_in(run)
    try:
        end = read_end(recordings[-1], LAST_RECORDS) if recordings else None
        if end is None:
            return None
        started, last_records = end
        if started.job_id and _others_went_on(run, started):
            return None
        history = History(started, recorded_settings(started, run))
    except TrainwatchError:
        return None
    for record in last_records:
        history.feed(record)
    fate = fate_of(started.watcher, started.host, started.unix_time + history.now)
    return None if fate == "alive" else write_incident(history, fate == "restarted", earlier)


def _others_went_on(run: Path, started: Started) -> bool:
    """Says whether another watcher of the job saw the end. If so, it has reported this one's death already."""
    try:
        digests = PeerFiles.of_job(run, started.job_id or "").digests()
    except OSError:
        return False
    own = digests.get(started.name)
    return own is not None and any(digest.has_ended and digest.attempt == own.attempt for digest in digests.values())


def fate_of(watcher: tuple[str, int, int] | None, host: str, heard_at: float) -> Literal["alive", "dead", "restarted"]:
    """Decides what became of a watcher. "restarted" means that its machine has rebooted since `heard_at`."""
    system, pid, start_ticks = watcher or ("", 0, 0)
    here = procfs.this_system()
    if system == here:
        return "alive" if procfs.is_running(pid, start_ticks) else "dead"
    is_other_boot = bool(system) and system.split()[:1] != here.split()[:1]
    # The time is checked too, because two machines with one name may share a home folder.
    if is_other_boot and host == os.uname().nodename and heard_at < _booted_at():
        return "restarted"
    return "dead" if time.time() - heard_at > SILENT_FOR_S else "alive"


def _booted_at() -> float:
    """Returns the Unix time of this machine's boot."""
    return time.time() - time.clock_gettime(time.CLOCK_BOOTTIME)
