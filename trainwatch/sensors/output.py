"""Turns the job's raw output into redacted lines, whether it comes from the relay, a growing file or a fault dump."""

import os
import re
import select

from msgspec.structs import replace

from trainwatch.model.records import Output
from trainwatch.parse.lines import LineSplitter
from trainwatch.parse.redact import Redactor

READ_BYTES = 1 << 20  # This bounds the work for one source at one sample.
MOST_LINES_ERASED = 50  # No display is higher than the screen.
_ERASE_LINE_ABOVE = b"\x1b[1A\x1b[2K"
OLD_BYTES = 1 << 15  # This much of a file's earlier content is read, which is enough to show the last steps.
SMALLEST_BLOCK_BYTES = 4000  # The C library buffers 4 kB, and Python 8 kB or more.
ANCHOR_BYTES = 48  # Output that was read early is recognized by this many of its first bytes.
MAX_PROCESSES_READ_EARLY = 1024  # This bounds the memory in a job that keeps starting processes.

_OUR_LINE = re.compile(r"trainwatch: ")
# A log may also hold the incidents of release 0.1.0, which had the rows `where` and `Not`.
_OUR_DETAIL = re.compile(r"  (?:\S+:\d+ in |(?:Locals|where|Why|Not|Next|More|Unseen) | {7}\S)")


def whole_lines(data: bytes) -> bytes:
    """Returns `data` up to its last line end."""
    return data[: max(data.rfind(b"\n"), data.rfind(b"\r")) + 1]


class OwnLines:
    """Recognizes trainwatch's own messages. They land in the job's log, and quote its last step and its error."""

    def __init__(self) -> None:
        self._in_message = False

    def includes(self, line: str) -> bool:
        """Says whether the line is trainwatch's. It must be called with every line, in order."""
        self._in_message = bool((self._in_message and _OUR_DETAIL.match(line)) or _OUR_LINE.search(line))
        return self._in_message


class Source:
    """One stream of the job's output."""

    def __init__(self, name: str, redactor: Redactor) -> None:
        self.name, self._redactor = redactor.text(name), redactor
        self.line_is_open = False
        self.lines_erased = 0
        # This maps a pid to the output that was read from its buffer, and has yet to arrive here.
        self._read_early: dict[int, bytes] = {}
        self._splitter = LineSplitter()
        self._own = OwnLines()
        self._was_silent = True
        self._is_cut_in_a_number = False

    def take_early(self, pid: int, held: bytes) -> list[Output]:
        """Reads what is new in a process's stdout buffer. When those bytes arrive here later, they are skipped."""
        known = self._read_early.pop(pid, b"")
        self._read_early[pid] = held
        if len(self._read_early) > MAX_PROCESSES_READ_EARLY:
            del self._read_early[next(iter(self._read_early))]
        unread = held.removeprefix(known)
        return self._lines(unread) if unread else []

    def take_lines(self, data: bytes) -> list[Output]:
        """Reads whole lines that have come by another way than a file or a pipe."""
        return self._lines(data)

    def _record(self, data: bytes, old: bool = False) -> list[Output]:
        """Turns the bytes of one read into records. Empty `data` means that nothing has come since the last read."""
        unread = self._without_early(data)
        is_block = self._was_silent and len(unread) >= SMALLEST_BLOCK_BYTES and not old
        self._was_silent = not data
        if data:
            self.line_is_open = not data.endswith(b"\n")
            self.lines_erased = _lines_erased_by(data)
            self._is_cut_in_a_number = is_block and data[-1] in b"0123456789."
        # An unfinished line is normally read once it stops growing. But if a block ends in the middle of a number,
        # the other digits come only with the next block.
        if self._is_cut_in_a_number and not unread:
            return []
        return self._lines(unread, old, is_block)

    def _without_early(self, data: bytes) -> bytes:
        """Removes what was read early. A buffer may arrive in parts, between the output of other processes."""
        if not data:
            return data
        for pid, early in list(self._read_early.items()):
            if early and (start := data.find(early[:ANCHOR_BYTES])) >= 0:
                length = len(os.path.commonprefix([early, data[start : start + len(early)]]))  # noqa: RUF071
                data = data[:start] + data[start + length :]
                self._read_early[pid] = early[length:]
        return data

    def _lines(self, data: bytes, old: bool = False, is_block: bool = False) -> list[Output]:
        lines = [self._redactor.text(line) for line in self._splitter.feed(data) if not self._own.includes(line)]
        return [Output(source=self.name, lines=lines, old=old, is_block=is_block)] if lines else []


def _lines_erased_by(data: bytes) -> int:
    """Returns how many lines above the cursor the last redraw in these bytes has erased, as rich's bars do."""
    end = start = data.rfind(_ERASE_LINE_ABOVE) + len(_ERASE_LINE_ABOVE)
    while data.endswith(_ERASE_LINE_ABOVE, 0, start):
        start -= len(_ERASE_LINE_ABOVE)
    return min((end - start) // len(_ERASE_LINE_ABOVE), MOST_LINES_ERASED)


class Tap(Source):
    """The relay's copy of the job's stdout or stderr. Reading it never blocks."""

    def __init__(self, fd: int, name: str, redactor: Redactor) -> None:
        super().__init__(name, redactor)
        os.set_blocking(fd, False)
        self._fd = fd

    @property
    def has_unread(self) -> bool:
        return bool(select.select([self._fd], [], [], 0)[0])

    def read(self) -> list[Output]:
        try:
            data = os.read(self._fd, READ_BYTES)
        except BlockingIOError:
            data = b""
        # The relay marks a gap with a NUL. The line before it is torn, and half a secret would not be recognised.
        *before_gaps, rest = data.split(b"\0\n")
        return self._record(b"\n".join([*(part.rpartition(b"\n")[0] for part in before_gaps), rest]))


class Tail(Source):
    """A file that grows, read as `tail -f` would."""

    def __init__(self, name: str, redactor: Redactor, start: int | None = None) -> None:
        """Reads from the offset `start`. Without one, what the file holds already is marked as old."""
        super().__init__(name, redactor)
        self._is_old = start is None
        self._position = start or 0

    def read(self, fd: int) -> list[Output]:
        old, self._is_old = self._is_old, False
        size = os.fstat(fd).st_size
        if size < self._position:  # The file was truncated.
            self._position = 0
        start = max(self._position, size - (OLD_BYTES if old else READ_BYTES))
        data = os.pread(fd, size - start, start)
        has_skipped = start > self._position
        self._position = start + len(data)
        if has_skipped:  # The first line is incomplete, so it is dropped.
            self._splitter = LineSplitter()
            data = re.split(rb"[\r\n]|$", data, maxsplit=1)[-1]
        return self._record(data, old)


class FaultDumps:
    """The stacks that the probe's faulthandler writes when one of the job's Python processes crashes."""

    def __init__(self, fd: int, redactor: Redactor) -> None:
        self._fd = fd
        self._tail = Tail("fault dump", redactor, start=0)

    def read(self) -> list[Output]:
        return [replace(output, is_block=False, is_fault_dump=True) for output in self._tail.read(self._fd)]
