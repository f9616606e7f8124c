"""Picks the parts of a large block of log that can change what is reported.

A bad loss counts only if it lasts, and a failure only if no steps follow it. So what matters in a block is how it
ends, and where its first and last failures are.
"""

import re
from functools import cache

from trainwatch.ecosystem import output
from trainwatch.ecosystem.launchers import torchrun
from trainwatch.ecosystem.libraries import python
from trainwatch.parse.lines import BREAKS, both_ends

# The sizes here are our choice. Larger ones keep more context, and make the scan of a large log slower.
TAIL_BYTES = 1500
LAST_LOSS_LINES_KEPT = 8
BEFORE_FAILURE_BYTES = 1000
AFTER_FAILURE_BYTES = 12_000  # The rest of a traceback has to fit.
# The job has survived a failure once this many losses follow it. The number is high because each rank may print one.
LOSSES_TO_SURVIVE = 200
# The search for losses gives up after this many uses of the word, with or without a value.
MAX_LOSS_WORDS = 4 * LOSSES_TO_SURVIVE
NEARBY_BREAK_BYTES = 4000

_VALUE = re.compile(rb"""(?i)\w{0,12}(?:[\s:="']|\x1b\[[\d;]*m|tensor\()+[-+]?(?:\d|nan|inf)""")
_BREAK = re.compile(rb"[\r\n]")

_Span = tuple[int, int]


def skim(block: bytes) -> bytes:
    """Returns the lines that matter, in their order. The first and the last may continue in the neighbouring blocks."""
    if not any(line_break in block for line_break in BREAKS):
        return both_ends(block)
    loss_lines = _last_loss_lines(block)
    survived_until = loss_lines[-1] if len(loss_lines) == LOSSES_TO_SURVIVE else 0
    spans = [(0, 1), (len(block) - TAIL_BYTES, len(block))]
    spans += [(start, start + 1) for start in loss_lines[:LAST_LOSS_LINES_KEPT]]
    spans += _failure_spans(block, survived_until)
    return _whole_lines(block, spans)


@cache
def _failure_keywords() -> list[bytes]:
    of_tracebacks = [python.FRAME_KEYWORD, python.FATAL_ERROR, torchrun.EXIT_CODE_FIELD]
    return [keyword.encode() for keyword in (*of_tracebacks, *output.failure_keywords())]


def _failure_spans(block: bytes, start: int) -> list[_Span]:
    """Returns the surroundings of the first and the last use of each keyword after `start`."""
    spans = []
    for keyword in _failure_keywords():
        # A search for one byte is many times faster than one for a word, and most logs lack some letter of most words.
        if any(block.find(byte, start) < 0 for byte in keyword):
            continue
        first = block.find(keyword, start)
        if first >= 0:
            last = block.rfind(keyword)
            spans += [(offset - BEFORE_FAILURE_BYTES, offset + AFTER_FAILURE_BYTES) for offset in (first, last)]
    return spans


def _whole_lines(block: bytes, spans: list[_Span]) -> bytes:
    """Returns each line that one of the spans touches, once."""
    pieces = []
    copied_until = 0
    for span_start, span_end in sorted(spans):
        start = max(copied_until, _line_start(block, max(span_start, 0)))
        end = _line_end(block, span_end)
        if end > copied_until:
            pieces.append(block[start:end])
            copied_until = end
    return b"".join(pieces)


def _last_loss_lines(block: bytes) -> list[int]:
    """Returns the offsets of the last lines that have a loss, the very last first."""
    return _last_lines_with_value(block, b"loss") or _last_lines_with_value(block, b"Loss")


def _last_lines_with_value(block: bytes, label: bytes) -> list[int]:
    line_starts: list[int] = []
    offset = len(block)
    for _ in range(MAX_LOSS_WORDS):
        offset = block.rfind(label, 0, offset)
        if offset < 0 or len(line_starts) == LOSSES_TO_SURVIVE:
            break
        if _VALUE.match(block, offset + len(label)):
            offset = _line_start(block, offset)
            line_starts.append(offset)
    return line_starts


def _line_start(block: bytes, offset: int) -> int:
    # A log may have only one kind of line break. Looking nearby first avoids searching all of it for the other kind.
    for start in (max(0, offset - NEARBY_BREAK_BYTES), 0):
        line_break = max(block.rfind(b"\n", start, offset), block.rfind(b"\r", start, offset))
        if line_break >= 0:
            return line_break + 1
    return 0


def _line_end(block: bytes, offset: int) -> int:
    line_break = _BREAK.search(block, max(offset - 1, 0))
    return line_break.end() if line_break else len(block)
