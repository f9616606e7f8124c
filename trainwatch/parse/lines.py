"""Turns a stream of bytes into the lines that a person would have seen on a terminal."""

import re
from functools import cache

from trainwatch.ecosystem import output
from trainwatch.ecosystem.catalog import any_of
from trainwatch.ecosystem.libraries import python

BREAKS = b"\n\r\b"

# The limits here are our choice. They bound the work and the memory that a flood of output can cost.
MAX_LINE_CHARS = 2000
LINE_END_BYTES = 8000  # This much is kept of each end of a line that is still being read.
THIN_ABOVE_LINES = 20  # This limit and those below apply to one read of the stream.
LAST_KEPT_OF_ONE_SHAPE = 6
MAX_LINES = 300
MAX_FRAMES = 300
# The lines around a frame hold the traceback's header, the source and the error.
LINES_BEFORE_FRAME = 4
LINES_FROM_FRAME = 8

_ESCAPES = re.compile(r"\x1b(?:\[[0-?]*[ -/]*[@-~]|\][^\x07\x1b]*(?:\x07|\x1b\\)|[@-Z\\-_])|[\x00-\x07\x0e-\x1f\x7f]")
_BREAKS_TO_NEWLINES = bytes.maketrans(BREAKS, b"\n" * len(BREAKS))
# A line's shape is what remains without its numbers and the characters of a progress bar.
_NOT_IN_SHAPE = b"0123456789 #=>.-" + bytes(range(128, 256))
_SHAPE_OF_FRAME = b'File"'


class LineSplitter:
    """Splits one stream into lines of text.

    A redrawn line counts as a new one. A line with no end, such as a prompt, is returned once it has stopped growing.
    """

    def __init__(self, thins: bool = True) -> None:
        self._thins = thins
        self._pending = b""
        self._pending_was_returned = False

    def feed(self, data: bytes) -> list[str]:
        """Returns the lines that the data completes. No data means that the stream has paused."""
        if not data:
            return self.flush()
        already_returned = self._pending if self._pending_was_returned else None
        *lines, pending = (self._pending + data).translate(_BREAKS_TO_NEWLINES).split(b"\n")
        self._pending = both_ends(pending)
        self._pending_was_returned = False
        if lines and lines[0] == already_returned:
            del lines[0]
        lines = list(filter(None, lines))
        return _as_text(_thin(lines) if self._thins else lines)

    def flush(self) -> list[str]:
        """Returns the unfinished line, unless it has been returned before."""
        if self._pending_was_returned:
            return []
        self._pending_was_returned = True
        return _as_text([self._pending])


def both_ends(line: bytes) -> bytes:
    """Cuts out the middle of a very long line. The end is kept because an error often follows on the same line."""
    return line if len(line) <= 2 * LINE_END_BYTES else line[:LINE_END_BYTES] + line[-LINE_END_BYTES:]


def _thin(lines: list[bytes]) -> list[bytes]:
    """Keeps only the first and the last few of many lines that differ only in their numbers."""
    if len(lines) <= THIN_ABOVE_LINES:
        return lines
    by_shape: dict[bytes, list[int]] = {}
    for index, line in enumerate(lines):
        by_shape.setdefault(line.translate(None, _NOT_IN_SHAPE), []).append(index)
    examples = {index for indices in by_shape.values() for index in [indices[0], *indices[-LAST_KEPT_OF_ONE_SHAPE:]]}
    kept = set(sorted(examples)[-MAX_LINES:])
    # The lines of a traceback look alike too, and all of them are needed.
    frames = sorted(index for shape, indices in by_shape.items() if _SHAPE_OF_FRAME in shape for index in indices)
    for index in [*frames[:MAX_FRAMES], *frames[-MAX_FRAMES:]]:
        kept.update(range(max(0, index - LINES_BEFORE_FRAME), min(len(lines), index + LINES_FROM_FRAME)))
    return [lines[index] for index in sorted(kept)]


def _as_text(lines: list[bytes]) -> list[str]:
    texts = (_ESCAPES.sub("", both_ends(line).decode(errors="replace")).rstrip() for line in lines)
    return [_shorten(text) for text in texts if text]


def _shorten(text: str) -> str:
    """Cuts out the middle of a long line. It cuts at spaces, since half of a secret would not be recognised as one."""
    if len(text) <= MAX_LINE_CHARS:
        return text
    head = text[: MAX_LINE_CHARS // 2].rpartition(" ")[0]
    tail = text[-MAX_LINE_CHARS // 2 :]
    message = _message_start().search(tail)
    tail = tail[message.start() :] if message else tail.partition(" ")[2]
    return f"{head} ... {tail}"


@cache
def _message_start() -> re.Pattern[str]:
    return any_of(map(re.escape, (python.TRACEBACK_HEADER, python.FATAL_ERROR, *output.message_starts())))
