"""Finds the files that the job writes its output and logs to, and follows them as they grow."""

import glob
import math
import os
import re
import stat
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import NamedTuple

from trainwatch.ecosystem.launchers import ray
from trainwatch.ecosystem.processes import is_loader_worker
from trainwatch.ecosystem.system.shell import OUTPUT_COPIERS
from trainwatch.model.records import Output, ProcessInfo
from trainwatch.model.stacks import EndpointKind
from trainwatch.parse.redact import Redactor
from trainwatch.sensors import procfs
from trainwatch.sensors.output import Tail
from trainwatch.sensors.tensorboard import EventFile, event_files_of

MAX_FOLLOWED = 16  # Each file is opened at every sample. Beyond this many, the quietest is dropped.
# Logs are usually opened early, so the first searches of a process are thorough, and later ones are cheap.
PROCESSES_SEARCHED_EAGERLY = 16
PROCESSES_PER_SEARCH = 3
EAGER_SEARCHES = 12

_LOG_NAME = re.compile(
    r"(?i)(?:\.(?:log|out|err)(?:\.\d+)?|(?:log|progress|metrics)[^/]*\.(?:txt|jsonl?|csv)|/log|tfevents.*)$"
)


class _Followed(NamedTuple):
    """A followed file. It is not kept open: that would keep a deleted log on disk, and on NFS block its folder."""

    paths: list[str]  # The writer's descriptor follows a rename, and the name outlasts the writer.
    reader: Tail | EventFile


class LogFiles:
    """Follows the job's output files, the logs that it has open, and the logs that the user named."""

    def __init__(self, redactor: Redactor, named: Sequence[str] = ()) -> None:
        self._redactor, self._named = redactor, named
        self._followed: dict[tuple[int, int], _Followed] = {}
        self._searches = 0
        self._searched: dict[int, int] = {}  # This counts the searches that each process has lived through.

    def follow(self, path: str, name: str, start: int | None = None) -> None:
        """Follows the file at `path` under the name `name`, from the offset `start` if one is given."""
        try:
            identity = _identity_of(path)
            if identity in self._followed:
                paths = self._followed[identity].paths
                paths[1:] = dict.fromkeys([path, name])
            elif identity and "tfevents" in name:
                self._followed[identity] = _Followed(
                    [path, name], EventFile(name, os.stat(path).st_size, self._redactor)
                )
            elif identity:
                self._followed[identity] = _Followed([path, name], Tail(name, self._redactor, start))
        except OSError:
            return
        if len(self._followed) > MAX_FOLLOWED:
            del self._followed[next(iter(self._followed))]

    def tail_of(self, path: str) -> Tail | None:
        """Returns the reader of a text file, if that file is followed."""
        identity = _identity_of(path)
        reader = self._followed[identity].reader if identity in self._followed else None
        return reader if isinstance(reader, Tail) else None

    def search(self, processes: Sequence[ProcessInfo]) -> None:
        """Finds new logs and TensorBoard files, and follows them."""
        for path in self._named:
            self.follow(path, path)
        self._searches += 1
        pythons = [process.pid for process in processes if process.python]
        # Listing folders can be slow on a shared file system, so it is done ever more rarely.
        is_power_of_two = self._searches.bit_count() == 1
        if pythons and (self._searches <= EAGER_SEARCHES or is_power_of_two):
            for path in event_files_of(pythons, procfs.link(f"{pythons[0]}/cwd")):
                self.follow(path, path)
        for process in self._in_turn([process for process in processes if not is_loader_worker(process.name)]):
            for file in procfs.open_files(process.pid, only_on_disk=True):
                is_written_file = file.writes and file.endpoint.kind is EndpointKind.FILE
                is_output = file.fd in (1, 2) or process.name in OUTPUT_COPIERS
                is_log = (is_output or _LOG_NAME.search(file.target)) and not re.search(ray.OWN_LOG, file.target)
                if is_written_file and is_log:
                    self.follow(f"/proc/{process.pid}/fd/{file.fd}", file.target)

    def follow_copiers_of(self, pipes: Sequence[str]) -> None:
        """Follows the files to which these pipes are copied, as by a `tee` behind the job."""
        for pid in procfs.numbers_in("") if pipes else []:
            if (
                procfs.link(f"{pid}/fd/0") in pipes
                and (reader := procfs.stat_of(pid))
                and reader.name in OUTPUT_COPIERS
            ):
                for file in procfs.open_files(pid):
                    if file.writes:
                        self.follow(f"/proc/{pid}/fd/{file.fd}", file.target)

    def _in_turn(self, processes: list[ProcessInfo]) -> list[ProcessInfo]:
        """Returns the processes to search now. After the start, their number does not grow with the job."""
        self._searched = {process.pid: self._searched.get(process.pid, 0) + 1 for process in processes}
        rounds = math.ceil(len(processes) / PROCESSES_PER_SEARCH)
        return [
            process
            for index, process in enumerate(processes)
            if (index < PROCESSES_SEARCHED_EAGERLY and self._searched[process.pid] <= EAGER_SEARCHES)
            or (index + self._searches) % rounds == 0
        ]

    def of_our_stderr(self) -> list[Tail | EventFile]:
        """Returns the reader of the file that trainwatch's own stderr goes to, if that is followed."""
        try:
            ours = os.fstat(2)
        except OSError:
            return []
        followed = self._followed.get((ours.st_dev, ours.st_ino))
        return [followed.reader] if followed else []

    def read(self) -> list[Output]:
        """Returns the new lines of all followed files."""
        records = []
        for identity, followed in list(self._followed.items()):
            outputs = _read(identity, followed)
            if outputs is None:  # It is gone, or an NFS handle is stale. The next search may find it again.
                del self._followed[identity]
                records += self._after_rotation(identity, followed)
            elif outputs:
                self._followed[identity] = self._followed.pop(identity)  # This makes the quietest file the first.
                records += outputs
        return records

    def _after_rotation(self, identity: tuple[int, int], followed: _Followed) -> list[Output]:
        """Reads the end of a rotated log, and follows the new file with its name from the start."""
        name = followed.paths[-1]
        if _identity_of(name) in (None, identity):
            return []
        self.follow(name, name, start=0)
        renamed = glob.glob(f"{glob.escape(os.path.splitext(name)[0])}*")
        return _read(identity, _Followed(renamed, followed.reader)) or []


def _read(identity: tuple[int, int], followed: _Followed) -> list[Output] | None:
    """Reads through the first path that still leads to the file. Returns None if none does."""
    for path in followed.paths:
        try:
            # O_PATH opens nothing: by now the descriptor may be a pipe, and the name a device.
            with _opened(path, os.O_PATH) as handle:
                if _identity_of(f"/proc/self/fd/{handle}") == identity:
                    with _opened(f"/proc/self/fd/{handle}", os.O_RDONLY | os.O_NONBLOCK) as fd:
                        return followed.reader.read(fd)
        except OSError:
            continue
    return None


@contextmanager
def _opened(path: str, flags: int) -> Iterator[int]:
    fd = os.open(path, flags)
    try:
        yield fd
    finally:
        os.close(fd)


def _identity_of(path: str) -> tuple[int, int] | None:
    """Returns the device and inode of a regular file. Reading a pipe or a terminal would steal the job's data."""
    try:
        status = os.stat(path)
    except OSError:
        return None
    return (status.st_dev, status.st_ino) if stat.S_ISREG(status.st_mode) else None
