"""What the command line hands to the watcher."""

import os
import time
from typing import Literal

import msgspec

from trainwatch import __version__
from trainwatch.config.settings import Settings
from trainwatch.model.records import Started
from trainwatch.sensors import procfs


class Assignment(msgspec.Struct):
    command: list[str]  # without its secrets
    settings: Settings
    run: bytes | None  # the folder, which need not be UTF-8
    py_spy: bytes | None
    quiet: bool
    probe: bool = False
    secrets: tuple[str, ...] = ()  # to hide them in the output. The assignment stays in memory
    output_sizes: dict[int, int] = {}  # by inode: what the job's output files held before it began

    def started(self, mode: Literal["run", "attach"], pid: int, cwd: str, outputs: list[str]) -> Started:
        settings, host = msgspec.to_builtins(self.settings), os.uname().nodename
        started = Started(mode, pid, self.command, settings, host, cwd, time.time(), self.probe, outputs, __version__)
        started.system = " ".join([os.uname().sysname, os.uname().release, os.uname().machine])
        if own := procfs.stat_of(os.getpid()):
            started.watcher = (procfs.this_system(), os.getpid(), own.start_ticks)
        return started
