"""Finds the files that the job writes its output and logs to, and follows them as they grow."""

import glob
import math
import os
import re
import stat
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import NamedTuple

from trainwatch.model.records import Output, ProcessInfo
from trainwatch.parse.redact import Redactor
from trainwatch.sensors import procfs
from trainwatch.sensors.output import Tail
from trainwatch.sensors.tensorboard import EventFile, event_files_of

MAX_FOLLOWED = 16
SEARCHED_EAGERLY = 16
SEARCHED_IN_A_TURN = 3
EAGER_SEARCHES = 12

_LOG_NAME = re.compile(
    r"(?i)(?:\.(?:log|out|err)(?:\.\d+)?|(?:log|progress|metrics)[^/]*\.(?:txt|jsonl?|csv)|/log|tfevents.*)$"
)
_COPIERS = ("tee", "cat", "ts", "multilog", "rotatelogs")


class _Followed(NamedTuple):
    """No descriptor is kept: it would keep a deleted log on the disk, and on NFS its folder from being removed."""

    paths: list[str]  # the writer's descriptor, which follows a rename, and the name, which outlasts the writer
    reader: Tail | EventFile


class LogFiles:
    """The job's output files, logs that it has open, and logs that the user named."""

    def __init__(self, redactor: Redactor, named: Sequence[str] = ()) -> None:
        self._redactor, self._named = redactor, named
        self._followed: dict[tuple[int, int], _Followed] = {}
        self._searches = 0
        self._searched: dict[int, int] = {}  # how many searches each process has lived through

    def follow(self, path: str, name: str, start: int | None = None) -> None:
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
        identity = _identity_of(path)
        reader = self._followed[identity].reader if identity in self._followed else None
        return reader if isinstance(reader, Tail) else None

    def search(self, processes: Sequence[ProcessInfo]) -> None:
        for path in self._named:
            self.follow(path, path)
        self._searches += 1
        pythons = [each.pid for each in processes if each.python]
        # Listing folders can be slow on a shared file system, so it is done ever more rarely.
        if pythons and (self._searches <= EAGER_SEARCHES or self._searches & (self._searches - 1) == 0):
            for path in event_files_of(pythons, procfs.link(f"{pythons[0]}/cwd")):
                self.follow(path, path)
        for process in self._in_turn([each for each in processes if each.name != "pt_data_worker"]):
            for file in procfs.open_files(process.pid):
                is_output = file.fd in (1, 2) or process.name in _COPIERS
                if file.writes and file.position is not None and (is_output or _LOG_NAME.search(file.target)):
                    self.follow(f"/proc/{process.pid}/fd/{file.fd}", file.target)

    def follow_copiers_of(self, pipes: Sequence[str]) -> None:
        """In `python train.py | tee log`, tee is no part of the job."""
        for pid in procfs.numbers_in("") if pipes else []:
            if procfs.link(f"{pid}/fd/0") in pipes and (reader := procfs.stat_of(pid)) and reader.name in _COPIERS:
                for file in procfs.open_files(pid):
                    if file.writes:
                        self.follow(f"/proc/{pid}/fd/{file.fd}", file.target)

    def _in_turn(self, processes: list[ProcessInfo]) -> list[ProcessInfo]:
        """Logs are opened early. Later on, a search costs the same however many ranks there are."""
        self._searched = {each.pid: self._searched.get(each.pid, 0) + 1 for each in processes}
        rounds = math.ceil(len(processes) / SEARCHED_IN_A_TURN)
        return [
            each
            for index, each in enumerate(processes)
            if (index < SEARCHED_EAGERLY and self._searched[each.pid] <= EAGER_SEARCHES)
            or (index + self._searches) % rounds == 0
        ]

    def of_our_stderr(self) -> list[Tail | EventFile]:
        try:
            ours = os.fstat(2)
        except OSError:
            return []
        followed = self._followed.get((ours.st_dev, ours.st_ino))
        return [followed.reader] if followed else []

    def read(self) -> list[Output]:
        records = []
        for identity, followed in list(self._followed.items()):
            found = _read(identity, followed)
            if found is None:  # it is gone, or an NFS handle is stale. The next search may find it again
                del self._followed[identity]
                records += self._after_rotation(identity, followed)
            elif found:
                self._followed[identity] = self._followed.pop(identity)  # the quietest is the first to go
                records += found
        return records

    def _after_rotation(self, identity: tuple[int, int], followed: _Followed) -> list[Output]:
        """Where a new file has taken its name, reads the end of the old one and follows the new from its start."""
        name = followed.paths[-1]
        if _identity_of(name) in (None, identity):
            return []
        self.follow(name, name, start=0)
        renamed = glob.glob(f"{glob.escape(os.path.splitext(name)[0])}*")
        return _read(identity, _Followed(renamed, followed.reader)) or []


def _read(identity: tuple[int, int], followed: _Followed) -> list[Output] | None:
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
    """Regular files only: to read a pipe or a terminal is to steal from it."""
    try:
        status = os.stat(path)
    except OSError:
        return None
    return (status.st_dev, status.st_ino) if stat.S_ISREG(status.st_mode) else None
