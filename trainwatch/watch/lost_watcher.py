"""Finds the runs whose watcher never saw the end, and has their last readings judged."""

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

LAST_RECORDS = 3000
SILENT_FOR_S = 300.0  # where the watcher ran on another machine, or in a container


def missing_ending(run: Path, earlier: list[tuple[str, Incident]]) -> Incident | None:
    """For the last time that the folder was used. None if that ended, or still goes on."""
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
    """Then one watcher or node of many has died, and the rest have said which."""
    try:
        digests = PeerFiles.of_job(run, started.job_id or "").digests()
    except OSError:
        return False
    own = digests.get(started.name)
    return own is not None and any(each.has_ended and each.attempt == own.attempt for each in digests.values())


def fate_of(watcher: tuple[str, int, int] | None, host: str, heard_at: float) -> Literal["alive", "dead", "restarted"]:
    """Restarted is what the machine has been since."""
    system, pid, start_ticks = watcher or ("", 0, 0)
    here = procfs.this_system()
    if system == here:
        stat = procfs.stat_of(pid)
        return "alive" if stat and stat.start_ticks == start_ticks and not stat.has_ended else "dead"
    if system and host == os.uname().nodename and system.split()[:1] != here.split()[:1] and heard_at < _booted_at():
        return "restarted"
    return "dead" if time.time() - heard_at > SILENT_FOR_S else "alive"


def _booted_at() -> float:
    """Two machines with one name may share a home folder."""
    return time.time() - time.clock_gettime(time.CLOCK_BOOTTIME)
