"""A stream of bytes to the lines that a person would have seen."""

import re

MAX_LINE_CHARS = 2000
MAX_PENDING_BYTES = 1 << 16
KEPT_OF_ONE_SHAPE = 3
THIN_ABOVE_LINES = 20
MAX_LINES = 300

_ESCAPES = re.compile(r"\x1b(?:\[[0-?]*[ -/]*[@-~]|\][^\x07\x1b]*(?:\x07|\x1b\\)|[@-Z\\-_])|[\x00-\x07\x0e-\x1f\x7f]")
_BREAKS = re.compile(rb"[\r\n\x08]+")
_NO_DIGITS = bytes.maketrans(b"", b""), b"0123456789 #=>.-" + bytes(range(128, 256))


class LineSplitter:
    """A redrawn line counts as a new one. A line with no end, such as a prompt, comes once it has stopped growing."""

    def __init__(self) -> None:
        self._pending = b""
        self._pending_was_given = False
        self._overlong = False

    def feed(self, data: bytes) -> list[str]:
        if not data:
            return self.flush()
        if self._overlong:  # its start has been given; the rest could begin in the middle of a secret
            end = _BREAKS.search(data)
            self._overlong, data = not end, data[end.start() :] if end else b""
        given = self._pending if self._pending_was_given else None
        *lines, self._pending = _BREAKS.split(self._pending + data)
        self._pending_was_given = False
        if lines and lines[0] == given:
            del lines[0]
        if len(self._pending) > MAX_PENDING_BYTES:
            lines.append(self._pending)
            self._pending, self._overlong = b"", True
        return _as_text(_thin(lines))

    def flush(self) -> list[str]:
        if self._pending_was_given:
            return []
        self._pending_was_given = True
        return _as_text([self._pending])


def _thin(lines: list[bytes]) -> list[bytes]:
    """Of a flood of lines that differ only in their numbers, the last few say it all."""
    if len(lines) <= THIN_ABOVE_LINES:
        return lines
    seen: dict[bytes, int] = {}
    kept = []
    for line in reversed(lines):
        shape = line.translate(*_NO_DIGITS)
        seen[shape] = seen.get(shape, 0) + 1
        if seen[shape] <= KEPT_OF_ONE_SHAPE:
            kept.append(line)
            if len(kept) == MAX_LINES:
                break
    return kept[::-1]


def _as_text(lines: list[bytes]) -> list[str]:
    texts = (_ESCAPES.sub("", line[: MAX_LINE_CHARS * 4].decode(errors="replace")).rstrip() for line in lines)
    return [_shorten(text) for text in texts if text]


def _shorten(text: str) -> str:
    # At a space: part of a secret would not be recognised as one.
    return text if len(text) <= MAX_LINE_CHARS else text[:MAX_LINE_CHARS].rpartition(" ")[0] + " ..."
