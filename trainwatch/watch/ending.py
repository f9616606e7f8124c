"""Finds the runs whose watcher never saw the end, and has their last readings judged."""

import os
import time
from pathlib import Path

from trainwatch.diagnosis.ending import write_incident
from trainwatch.history.history import History
from trainwatch.model import records
from trainwatch.model.errors import TrainwatchError
from trainwatch.model.incident import Incident
from trainwatch.sensors import procfs
from trainwatch.store.recording import read_end
from trainwatch.watch.replay import recorded_settings

LAST_RECORDS = 3000
SILENT_FOR_S = 300.0  # where the watcher ran on another machine, or in a container


def missing_ending(run: Path, earlier: list[tuple[str, Incident]]) -> Incident | None:
    """For the last time that the folder was used. None if that ended, or still goes on."""
    folder = max(run.glob("recording/*/journal.jsonl"), default=None)
    try:
        end = read_end(folder.parent, LAST_RECORDS) if folder else None
        if end is None:
            return None
        started, last_records = end
        history = History(started, recorded_settings(started, run))
    except TrainwatchError:
        return None
    for record in last_records:
        history.feed(record)
    fate = watchers_fate(started, started.unix_time + history.now, history.settings.sample_interval_s)
    return None if fate == "alive" else write_incident(history, fate == "restarted", earlier)


def watchers_fate(started: records.Started, last_unix_time: float, interval_s: float) -> str:
    """ "alive", "dead", or "restarted" where the machine has been since."""
    system, pid, start_ticks = started.watcher or ("", 0, 0)
    here = procfs.this_system()
    if system == here:
        stat = procfs.stat_of(pid)
        return "alive" if stat and stat.start_ticks == start_ticks and not stat.has_ended else "dead"
    if system and started.host == os.uname().nodename and system.split()[:1] != here.split()[:1]:
        return "restarted"
    return "dead" if time.time() - last_unix_time > max(SILENT_FOR_S, 4 * interval_s) else "alive"
