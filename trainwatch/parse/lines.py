"""A stream of bytes to the lines that a person would have seen."""

import re

MAX_LINE_CHARS = 2000
END_BYTES = 8000
KEPT_OF_ONE_SHAPE = 6
THIN_ABOVE_LINES = 20
MAX_LINES = 300
MAX_FRAMES = 300
BREAKS = b"\n\r\b"

_ESCAPES = re.compile(r"\x1b(?:\[[0-?]*[ -/]*[@-~]|\][^\x07\x1b]*(?:\x07|\x1b\\)|[@-Z\\-_])|[\x00-\x07\x0e-\x1f\x7f]")
_ONE_BREAK = bytes.maketrans(BREAKS, b"\n" * len(BREAKS))
_GLUED = re.compile(r"Traceback \(most|Fatal Python error|slurmstepd: ")
_NO_DIGITS = bytes.maketrans(b"", b""), b"0123456789 #=>.-" + bytes(range(128, 256))


class LineSplitter:
    """A redrawn line counts as a new one. A line with no end, such as a prompt, comes once it has stopped growing."""

    def __init__(self, thins: bool = True) -> None:
        self._thins = thins
        self._pending = b""
        self._pending_was_given = False

    def feed(self, data: bytes) -> list[str]:
        if not data:
            return self.flush()
        given = self._pending if self._pending_was_given else None
        *lines, pending = (self._pending + data).translate(_ONE_BREAK).split(b"\n")
        self._pending, self._pending_was_given = both_ends(pending), False
        if lines and lines[0] == given:
            del lines[0]
        lines = list(filter(None, lines))
        return _as_text(_thin(lines) if self._thins else lines)

    def flush(self) -> list[str]:
        if self._pending_was_given:
            return []
        self._pending_was_given = True
        return _as_text([self._pending])


def _thin(lines: list[bytes]) -> list[bytes]:
    """Of a flood of lines that differ only in their numbers, the first and the last few say it all."""
    if len(lines) <= THIN_ABOVE_LINES:
        return lines
    shapes: dict[bytes, list[int]] = {}
    for index, line in enumerate(lines):
        shapes.setdefault(line.translate(*_NO_DIGITS), []).append(index)
    kept = {index for each in shapes.values() for index in [each[0], *each[-KEPT_OF_ONE_SHAPE:]]}
    kept = set(sorted(kept)[-MAX_LINES:])
    # A traceback is made of lines that look alike.
    starts = sorted(index for shape, each in shapes.items() if b'File"' in shape for index in each)
    for index in [*starts[:MAX_FRAMES], *starts[-MAX_FRAMES:]]:
        kept.update(range(max(0, index - 4), min(len(lines), index + 8)))
    return [lines[index] for index in sorted(kept)]


def both_ends(line: bytes) -> bytes:
    """An error is often glued to the end of a long line."""
    return line if len(line) <= 2 * END_BYTES else line[:END_BYTES] + line[-END_BYTES:]


def _as_text(lines: list[bytes]) -> list[str]:
    texts = (_ESCAPES.sub("", both_ends(line).decode(errors="replace")).rstrip() for line in lines)
    return [_shorten(text) for text in texts if text]


def _shorten(text: str) -> str:
    if len(text) <= MAX_LINE_CHARS:
        return text
    # At spaces: part of a secret would not be recognised as one.
    head, tail = text[: MAX_LINE_CHARS // 2], text[-MAX_LINE_CHARS // 2 :]
    glued = _GLUED.search(tail)
    return f"{head.rpartition(' ')[0]} ... {tail[glued.start() :] if glued else tail.partition(' ')[2]}"
