"""What the command line hands to the watcher."""

import os
import time
from pathlib import Path
from typing import Any, Literal

import msgspec
from msgspec.structs import replace

from trainwatch import __version__
from trainwatch.config.settings import Settings
from trainwatch.model.incident import Incident
from trainwatch.model.records import Attempt, Started
from trainwatch.sensors import procfs
from trainwatch.store.folder import as_file_name


class WatcherSpec(msgspec.Struct):
    command: list[str]  # without its secrets
    settings: Settings
    run: bytes | None  # the folder, which need not be UTF-8
    py_spy: bytes | None
    quiet: bool
    probe: bool = False
    job_id: str | None = None
    is_one_job: bool = False
    is_later_task: bool = False
    earlier: Attempt | None = None
    unfiled: Incident | None = None  # what the job was restarted for, where the folder cannot be written
    pending: list[tuple[str, dict[str, Any]]] = []  # messages that the watcher before could not deliver
    secrets: tuple[str, ...] = ()  # to hide them in the output. The assignment stays in memory
    output_sizes: dict[int, int] = {}  # by inode: what the job's output files held before it began

    @property
    def run_folder(self) -> Path | None:
        return Path(os.fsdecode(self.run)) if self.run else None

    def started(self, mode: Literal["run", "attach"], pid: int, cwd: str, outputs: list[str]) -> Started:
        settings, host = msgspec.to_builtins(replace(self.settings, notify=(), exec="")), os.uname().nodename
        started = Started(mode, pid, self.command, settings, host, cwd, time.time(), self.probe, outputs, __version__)
        started.system = " ".join([os.uname().sysname, os.uname().release, os.uname().machine])
        started.job_id, started.is_one_job = self.job_id, self.is_one_job
        started.name = f"{as_file_name(host)}-{os.urandom(3).hex()}"
        started.user, started.home, started.earlier = _user(), os.environ.get("HOME", ""), self.earlier
        if own := procfs.stat_of(os.getpid()):
            started.watcher = (procfs.this_system(), os.getpid(), own.start_ticks)
        return started


def _user() -> str:
    """Not from the user database, which may lie on the network."""
    return os.environ.get("USER") or os.environ.get("LOGNAME") or ""
