"""Lets the commands on this machine find a watcher, and read its figures, through /proc alone.

The watcher keeps a notice in a file in memory, and others open that as /proc/PID/fd/N. So a notice cannot outlive its
watcher, is hidden from other users and hosts, and can be read while the watcher is frozen or its run folder hangs.
A byte written to the watcher's pipe, the bell, asks for a fresh notice. While nobody asks, that costs nothing.
"""

import contextlib
import os
import threading
import time
from collections.abc import Callable

import msgspec
from msgspec.structs import replace

from trainwatch import memfd
from trainwatch.job.spawn import name_this_process
from trainwatch.model import codec
from trainwatch.model.records import Started
from trainwatch.model.snapshot import Snapshot
from trainwatch.parse.scripts import scripts_in
from trainwatch.sensors import procfs
from trainwatch.store import known_runs
from trainwatch.watch.watcher_spec import WatcherSpec

FILE_NAME = "trainwatch-notice"
BETWEEN_ANSWERS_S = 0.1  # However often the bell rings, the watcher's time goes to the job.
LAST_WRITE_WITHIN_S = 0.5  # A home folder that hangs may delay the exit by this long.
TRAINERS_KEPT = 16


class Notice(msgspec.Struct):
    """Says what a watcher watches, and what it last saw. Its pids are of the watcher's own PID namespace."""

    known: known_runs.KnownRun  # `run` is empty if the folder could not be made.
    command: list[str]
    job_pid: int
    job_start_ticks: int
    job_id: str | None
    is_under_front: bool
    bell_fd: int
    bell_inode: int
    shown_at: float = 0.0  # This is by CLOCK_BOOTTIME.
    snapshot: Snapshot | None = None


class Presence:
    """Keeps the notice, and the run's entry in the state folder. No failure of either reaches the watcher."""

    def __init__(self, spec: WatcherSpec, started: Started, wake: Callable[[], None]) -> None:
        self.is_asked = False
        self._is_remembered = bool(spec.run) and spec.settings.speed.remember and not spec.is_later_task
        self._writer: threading.Thread | None = None
        self._fd: int | None = None
        name_this_process()
        job = procfs.stat_of(started.pid)
        is_under_front = started.mode == "run"
        pids = [started.pid, os.getpid(), *([os.getppid()] if is_under_front else [])]
        run = os.path.normpath(os.path.join(os.fsencode(procfs.link("self/cwd")), spec.run)) if spec.run else b""
        scripts = scripts_in(started.command)
        known = known_runs.KnownRun(run, started.cwd, scripts, procfs.this_system(), pids, started.unix_time)
        self._notice = Notice(
            known, started.command, started.pid, job.start_ticks if job else 0, started.job_id, is_under_front, 0, 0
        )
        with contextlib.suppress(OSError):
            bell, self._notice.bell_fd = os.pipe()
            self._notice.bell_inode = os.fstat(bell).st_ino
            self._fd = memfd.create(FILE_NAME)
            threading.Thread(target=self._listen, args=(bell, wake), name="bell", daemon=True).start()
        self._post()
        self._remember()

    def show(self, snapshot: Snapshot) -> None:
        """Puts the snapshot into the notice, without the parts that only `status` and `report` show."""
        self.is_asked = False
        self._notice.snapshot = replace(snapshot, timeline=None, processes=[], stacks=[], functions=[], time_spent=[])
        self._notice.shown_at = time.clock_gettime(time.CLOCK_BOOTTIME)
        self._add_trainers(snapshot)
        self._post()
        if snapshot.ending and self._writer:
            self._writer.join(LAST_WRITE_WITHIN_S)

    def _add_trainers(self, snapshot: Snapshot) -> None:
        """Learns which script trains, since the command may name only a shell script around it."""
        known = self._notice.known
        names = {os.path.basename(script) for script in known.scripts}
        trainers = {process.name for process in snapshot.processes if process.role in ("main", "rank")}
        added = sorted(name for name in trainers - names if name.endswith(".py"))
        if added and len(known.scripts) < TRAINERS_KEPT:
            self._notice.known = replace(known, scripts=[*added[:TRAINERS_KEPT], *known.scripts])
            self._remember()

    def _listen(self, bell: int, wake: Callable[[], None]) -> None:
        while os.read(bell, 4096):
            self.is_asked = True
            wake()
            time.sleep(BETWEEN_ANSWERS_S)

    def _post(self) -> None:
        """Overwrites the notice in place. A reader takes the first line, so the end of a longer one may stay."""
        if self._fd is not None:
            with contextlib.suppress(OSError):
                os.pwrite(self._fd, codec.encode(self._notice) + b"\n", 0)

    def _remember(self) -> None:
        """Writes on a thread, because the home folder may hang."""
        earlier = self._writer

        def write() -> None:
            if earlier:
                earlier.join()
            with contextlib.suppress(OSError):
                known_runs.remember(self._notice.known)

        if self._is_remembered:
            self._writer = threading.Thread(target=write, name="known runs", daemon=True)
            self._writer.start()
