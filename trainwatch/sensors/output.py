"""What the job writes: the relay's copy of its output, and files that are followed as they grow."""

import math
import os
import re
from collections.abc import Sequence

from trainwatch.model.records import Output, ProcessInfo
from trainwatch.parse.lines import LineSplitter
from trainwatch.parse.redact import Redactor
from trainwatch.sensors import procfs
from trainwatch.sensors.tensorboard import EventFile, event_files_of

READ_BYTES = 1 << 20
OLD_BYTES = 1 << 15
MAX_FOLLOWED = 16
PROCESSES_SEARCHED = 16
SEARCHED_IN_A_TURN = 3
EAGER_SEARCHES = 12

_LOG_NAME = re.compile(
    r"(?i)(?:\.(?:log|out|err)(?:\.\d+)?|(?:log|progress|metrics)[^/]*\.(?:txt|jsonl?|csv)|/log|tfevents.*)$"
)
_COPIERS = ("tee", "cat", "ts", "multilog", "rotatelogs")
_OUR_LINE = re.compile(r"trainwatch: ")
_OUR_DETAIL = re.compile(r"  (?:\S+:\d+ in |(?:where|Why|Not|Next|More|Unseen) | {7}\S)")


class OwnLines:
    """A verdict lands in the same log, and quotes the job's last step and its error."""

    def __init__(self) -> None:
        self._in_message = False

    def includes(self, line: str) -> bool:
        self._in_message = bool((self._in_message and _OUR_DETAIL.match(line)) or _OUR_LINE.search(line))
        return self._in_message


class _Source:
    def __init__(self, name: str, redactor: Redactor) -> None:
        self.name, self._redactor = redactor.text(name), redactor
        self._splitter = LineSplitter()
        self._own = OwnLines()
        self.line_is_open = False

    def _record(self, data: bytes, old: bool = False) -> list[Output]:
        if data:
            self.line_is_open = not data.endswith(b"\n")
        lines = [self._redactor.text(line) for line in self._splitter.feed(data) if not self._own.includes(line)]
        return [Output(source=self.name, lines=lines, old=old)] if lines else []


class Tap(_Source):
    def __init__(self, fd: int, name: str, redactor: Redactor) -> None:
        super().__init__(name, redactor)
        os.set_blocking(fd, False)
        self._fd = fd

    def read(self) -> list[Output]:
        try:
            data = os.read(self._fd, READ_BYTES)
        except BlockingIOError:
            data = b""
        # The relay marks a gap with a NUL. The line before it is torn, and half a secret would not be recognised.
        *before_gaps, rest = data.split(b"\0\n")
        return self._record(b"\n".join([*(each.rpartition(b"\n")[0] for each in before_gaps), rest]))


class Tail(_Source):
    def __init__(self, fd: int, name: str, redactor: Redactor, start: int | None = None) -> None:
        """Without `start`, what the file holds already is old."""
        super().__init__(name, redactor)
        self.fd = fd
        self._is_old = start is None
        self._position = start or 0

    def read(self) -> list[Output]:
        old, self._is_old = self._is_old, False
        size = os.fstat(self.fd).st_size
        if size < self._position:  # truncated
            self._position = 0
        start = max(self._position, size - (OLD_BYTES if old else READ_BYTES))
        data = os.pread(self.fd, size - start, start)
        skipped, self._position = start > self._position, start + len(data)
        if skipped:
            self._splitter, data = LineSplitter(), re.split(rb"[\r\n]|$", data, maxsplit=1)[-1]
        return self._record(data, old)


class LogFiles:
    """The job's output files, logs that it has open, and logs that the user named."""

    def __init__(self, redactor: Redactor, named: Sequence[str] = ()) -> None:
        self._redactor, self._named = redactor, named
        self._tails: dict[tuple[int, int], Tail | EventFile] = {}
        self._searches = 0
        self._searched: dict[int, int] = {}  # how many searches each process has lived through

    def follow(self, path: str, name: str, start: int | None = None) -> None:
        """Regular files only: to read a pipe or a terminal is to steal from it."""
        if not procfs.is_regular_file(path):
            return
        try:
            status = os.stat(path)
            if (identity := (status.st_dev, status.st_ino)) not in self._tails:
                fd = os.open(path, os.O_RDONLY | os.O_NONBLOCK)
                is_events = "tfevents" in name
                self._tails[identity] = (
                    EventFile(fd, name, self._redactor) if is_events else Tail(fd, name, self._redactor, start)
                )
        except OSError:
            return
        if len(self._tails) > MAX_FOLLOWED:
            os.close(self._tails.pop(next(iter(self._tails))).fd)

    def search(self, processes: Sequence[ProcessInfo]) -> None:
        for path in self._named:
            self.follow(path, path)
        self._searches += 1
        pythons = [each.pid for each in processes if each.python]
        # Listing folders can be slow on a shared file system, so it is done ever more rarely.
        if pythons and (self._searches <= EAGER_SEARCHES or self._searches & (self._searches - 1) == 0):
            for path in event_files_of(pythons, procfs.link(f"{pythons[0]}/cwd")):
                self.follow(path, path)
        for process in self._in_turn(
            [each for each in processes if each.name != "pt_data_worker"][:PROCESSES_SEARCHED]
        ):
            for file in procfs.open_files(process.pid):
                is_output = file.fd in (1, 2) or process.name in _COPIERS
                if file.writes and file.position is not None and (is_output or _LOG_NAME.search(file.target)):
                    self.follow(f"/proc/{process.pid}/fd/{file.fd}", file.target)

    def follow_copiers_of(self, pipes: Sequence[str]) -> None:
        """In `python train.py | tee log`, tee is no part of the job."""
        for pid in procfs.numbers_in("") if pipes else []:
            if procfs.link(f"{pid}/fd/0") in pipes and (stat := procfs.stat_of(pid)) and stat.name in _COPIERS:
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
            if self._searched[each.pid] <= EAGER_SEARCHES or (index + self._searches) % rounds == 0
        ]

    def of_our_stderr(self) -> list[Tail | EventFile]:
        try:
            ours = os.fstat(2)
        except OSError:
            return []
        return list(filter(None, [self._tails.get((ours.st_dev, ours.st_ino))]))

    def read(self) -> list[Output]:
        records = []
        for identity, tail in list(self._tails.items()):
            try:
                found = tail.read()
            except OSError:  # such as a stale NFS handle; the next search opens it again
                os.close(self._tails.pop(identity).fd)
                continue
            if found:
                self._tails[identity] = self._tails.pop(identity)  # the quietest is the first to go
            records += found
        return records
