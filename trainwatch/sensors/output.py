"""What the job writes: the relay's copy of its output, a growing file, or a fault dump, as lines."""

import os
import re

from msgspec.structs import replace

from trainwatch.model.records import Output
from trainwatch.parse.lines import LineSplitter
from trainwatch.parse.redact import Redactor

READ_BYTES = 1 << 20
OLD_BYTES = 1 << 15
SMALLEST_BLOCK_BYTES = 4000  # the C library holds back 4 kB, and Python 8 kB or more
ANCHOR_BYTES = 48
MOST_HOLDERS = 1024

_OUR_LINE = re.compile(r"trainwatch: ")
_OUR_DETAIL = re.compile(r"  (?:\S+:\d+ in |(?:where|Why|Not|Next|More|Unseen) | {7}\S)")


class OwnLines:
    """A verdict lands in the same log, and quotes the job's last step and its error."""

    def __init__(self) -> None:
        self._in_message = False

    def includes(self, line: str) -> bool:
        self._in_message = bool((self._in_message and _OUR_DETAIL.match(line)) or _OUR_LINE.search(line))
        return self._in_message


class Source:
    def __init__(self, name: str, redactor: Redactor) -> None:
        self.name, self._redactor = redactor.text(name), redactor
        self.line_is_open = False
        # By pid: what was read from a process's buffer, and has yet to arrive here.
        self._read_early: dict[int, bytes] = {}
        self._splitter = LineSplitter()
        self._own = OwnLines()
        self._was_silent, self._is_cut_in_a_number = True, False

    def take_early(self, pid: int, held: bytes) -> list[Output]:
        """Reads what is new in a process's buffer. It will arrive here later, and is then passed over."""
        known = self._read_early.pop(pid, b"")
        self._read_early[pid] = held
        if len(self._read_early) > MOST_HOLDERS:
            del self._read_early[next(iter(self._read_early))]
        news = held.removeprefix(known)
        return self._lines(news) if news else []

    def _record(self, data: bytes, old: bool = False) -> list[Output]:
        if data:
            self.line_is_open = not data.endswith(b"\n")
        news = self._without_early(data)
        is_block, self._was_silent = self._was_silent and len(news) >= SMALLEST_BLOCK_BYTES and not old, not data
        if data:
            self._is_cut_in_a_number = is_block and data[-1] in b"0123456789."
        # A line with no end is read once it stops growing, but the rest of this one comes only with the next block.
        return self._lines(news, old, is_block) if news or not self._is_cut_in_a_number else []

    def _without_early(self, data: bytes) -> bytes:
        """A buffer may be written out in parts, between the output of other processes."""
        for pid, early in list(self._read_early.items()) if data else []:
            if early and (start := data.find(early[:ANCHOR_BYTES])) >= 0:
                length = len(os.path.commonprefix([early, data[start : start + len(early)]]))  # noqa: RUF071
                data, self._read_early[pid] = data[:start] + data[start + length :], early[length:]
        return data

    def _lines(self, data: bytes, old: bool = False, is_block: bool = False) -> list[Output]:
        lines = [self._redactor.text(line) for line in self._splitter.feed(data) if not self._own.includes(line)]
        return [Output(source=self.name, lines=lines, old=old, is_block=is_block)] if lines else []


class Tap(Source):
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


class Tail(Source):
    def __init__(self, name: str, redactor: Redactor, start: int | None = None) -> None:
        """Without `start`, what the file holds already is old."""
        super().__init__(name, redactor)
        self._is_old = start is None
        self._position = start or 0

    def read(self, fd: int) -> list[Output]:
        old, self._is_old = self._is_old, False
        size = os.fstat(fd).st_size
        if size < self._position:  # truncated
            self._position = 0
        start = max(self._position, size - (OLD_BYTES if old else READ_BYTES))
        data = os.pread(fd, size - start, start)
        skipped, self._position = start > self._position, start + len(data)
        if skipped:
            self._splitter, data = LineSplitter(), re.split(rb"[\r\n]|$", data, maxsplit=1)[-1]
        return self._record(data, old)


class FaultDumps:
    """The stacks that the probe's faulthandler writes when a Python of the job crashes."""

    def __init__(self, fd: int, redactor: Redactor) -> None:
        self._fd, self._tail = fd, Tail("fault dump", redactor, start=0)

    def read(self) -> list[Output]:
        return [replace(each, is_block=False, is_fault_dump=True) for each in self._tail.read(self._fd)]
