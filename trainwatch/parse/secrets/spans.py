"""The parts of a text that are to be hidden."""

from collections.abc import Iterable
from typing import NamedTuple

HIDDEN = "[hidden]"


class Span(NamedTuple):
    start: int
    end: int
    is_doubtful: bool = False  # it may just as well be a word or a number that the job prints for its own sake


def hide(text: str, spans: Iterable[Span]) -> str:
    """Spans that overlap become one. Line breaks stay, so that source lines keep their numbers."""
    pieces, done = [], 0
    for start, end, _ in sorted(spans):
        if start >= done:
            pieces += [text[done:start], HIDDEN]
        pieces.append(f"\n{HIDDEN}" * text.count("\n", max(start, done), end))
        done = max(done, end)
    return "".join([*pieces, text[done:]])
