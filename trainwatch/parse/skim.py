"""The parts of a large block of log that can change a verdict.

A bad loss counts only if it lasts, and a failure only if no steps follow it. So what matters in a block is how it
ends, and where its first and last failures are.
"""

import re

from trainwatch.parse.lines import BREAKS, both_ends

TAIL_BYTES = 1500
LOSS_LINES = 8
LOSSES_TO_SURVIVE = 200  # many ranks may print each step
BEFORE_BYTES, AFTER_BYTES = 1000, 12_000

# Each is looked for in the whole block, so there are few.
_FAILURES = [b"Fatal Python", b'", line ', b"slurmstepd", b"what():", b"operation timeout", b"exitcode", b"return code"]
_FAILURES += [b"Killed", b"core dumped"]
_VALUE = re.compile(rb"""(?i)\w{0,12}(?:[\s:="']|\x1b\[[\d;]*m|tensor\()+[-+]?(?:\d|nan|inf)""")
_BREAK = re.compile(rb"[\r\n]")


def skim(block: bytes) -> bytes:
    """Whole lines, in their order. The first and the last line may go on in the neighbouring blocks."""
    if not any(each in block for each in BREAKS):
        return both_ends(block)  # no more is kept of one line
    losses = _last_losses(block)
    spans = [(0, 1), (len(block) - TAIL_BYTES, len(block)), *((at, at + 1) for at in losses[:LOSS_LINES])]
    survived = losses[-1] if len(losses) == LOSSES_TO_SURVIVE else 0
    for word in _FAILURES:
        if (first := block.find(word, survived)) >= 0:
            spans += [(at - BEFORE_BYTES, at + AFTER_BYTES) for at in (first, block.rfind(word))]
    pieces, done = [], 0
    for start, end in sorted(spans):
        start, end = max(done, _line_start(block, max(start, 0))), _line_end(block, end)
        if end > done:
            pieces.append(block[start:end])
            done = end
    return b"".join(pieces)


def _last_losses(block: bytes) -> list[int]:
    """Where the last lines with a loss are, the very last first."""
    for word in (b"loss", b"Loss"):
        found: list[int] = []
        at = len(block)
        for _ in range(4 * LOSSES_TO_SURVIVE):
            if len(found) == LOSSES_TO_SURVIVE or (at := block.rfind(word, 0, at)) < 0:
                break
            if _VALUE.match(block, at + len(word)):
                found.append(at := _line_start(block, at))
        if found:
            return found
    return []


def _line_start(block: bytes, at: int) -> int:
    for start in (max(0, at - 4000), 0):  # a log may have only one of the two kinds of break
        if (found := max(block.rfind(b"\n", start, at), block.rfind(b"\r", start, at))) >= 0:
            return found + 1
    return 0


def _line_end(block: bytes, at: int) -> int:
    found = _BREAK.search(block, max(at - 1, 0))
    return found.end() if found else len(block)
