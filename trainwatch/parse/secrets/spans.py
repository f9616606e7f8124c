"""Marks the parts of a text that hold secrets, and replaces them."""

from collections.abc import Iterable
from typing import NamedTuple

HIDDEN = "[hidden]"


class Span(NamedTuple):
    """A part of a text that is to be hidden."""

    start: int
    end: int
    is_doubtful: bool = False  # It may just as well be an ordinary word or number that the job prints.


def hide(text: str, spans: Iterable[Span]) -> str:
    """Replaces the spans, merging those that overlap. Line breaks stay, so that source lines keep their numbers."""
    pieces = []
    done = 0
    for start, end, _ in sorted(spans):
        if start >= done:
            pieces += [text[done:start], HIDDEN]
        pieces.append(f"\n{HIDDEN}" * text.count("\n", max(start, done), end))
        done = max(done, end)
    return "".join([*pieces, text[done:]])
