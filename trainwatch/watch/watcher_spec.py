"""All that a watcher starts from, and the first record that it makes of it."""

import os
import time
from pathlib import Path
from typing import Any, Literal

import msgspec
from msgspec.structs import astuple, replace

from trainwatch import __version__
from trainwatch.model.incident import Incident
from trainwatch.model.records import Attempt, Started
from trainwatch.sensors import procfs
from trainwatch.store.folder import as_file_name
from trainwatch.watch.assignment import Assignment


class WatcherSpec(Assignment):
    """Adds to the assignment what a watcher inherits from the one before a restart."""

    earlier: Attempt | None = None
    unwritten_incident: Incident | None = None  # The job was restarted for this incident, which could not be written.
    pending: list[tuple[str, dict[str, Any]]] = msgspec.field(default_factory=list)  # These are not delivered yet.

    @classmethod
    def first(cls, assignment: Assignment) -> "WatcherSpec":
        return cls(*astuple(assignment))

    @property
    def run_folder(self) -> Path | None:
        return Path(os.fsdecode(self.run)) if self.run else None

    def started(self, mode: Literal["run", "attach"], pid: int, cwd: str, outputs: list[str]) -> Started:
        """Builds the first record. It leaves out the notification URLs and --exec, which may hold secrets."""
        settings = msgspec.to_builtins(replace(self.settings, notify=(), exec=""))
        host = os.uname().nodename
        started = Started(mode, pid, self.command, settings, host, cwd, time.time(), self.probe, outputs, __version__)
        started.system = " ".join([os.uname().sysname, os.uname().release, os.uname().machine])
        started.job_id, started.is_one_job = self.job_id, self.is_one_job
        started.name = f"{as_file_name(host)}-{os.urandom(3).hex()}"
        started.user = _user()
        started.home = os.environ.get("HOME", "")
        started.earlier = self.earlier
        if own := procfs.stat_of(os.getpid()):
            started.watcher = (procfs.this_system(), os.getpid(), own.start_ticks)
        return started


def _user() -> str:
    """Returns the user's name from the environment, because the user database may be on the network and hang."""
    return os.environ.get("USER") or os.environ.get("LOGNAME") or ""
