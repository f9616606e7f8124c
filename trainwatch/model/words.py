"""Numbers as a tired person reads them."""

import math
import signal
from collections.abc import Iterable, Sequence

LISTED_AT_MOST = 8


def duration(seconds: float) -> str:
    if seconds < 0.0995:
        return f"{seconds * 1000:.2g} ms"
    if seconds < 9.95:
        return f"{seconds:.2g} s"
    if seconds < 120:
        return f"{seconds:.0f} s"
    if seconds < 7200:
        return f"{seconds / 60:.0f} min"
    return f"{seconds / 3600:.1f} h" if seconds < 48 * 3600 else f"{seconds / 86400:.1f} days"


def size(size_bytes: float) -> str:
    if 0 < size_bytes < 1e6:
        return f"{size_bytes / 1e3:.0f} kB" if size_bytes >= 1e3 else f"{size_bytes:.0f} bytes"
    if 1e6 <= size_bytes < 9.95e6:
        return f"{size_bytes / 1e6:.2g} MB"
    return f"{size_bytes / 1e9:.1f} GB" if size_bytes >= 1e9 else f"{size_bytes / 1e6:.0f} MB"


def json_number(value: float | None) -> float | str | None:
    """JSON has no NaN."""
    if value is None or not math.isfinite(value):
        return None if value is None else str(value)
    return int(value) if float(value).is_integer() and abs(value) < 2**53 else value


def count(number: int, noun: str) -> str:
    return f"{number} {noun}" if number == 1 else f"{number} {noun}s"


def spans(numbers: Iterable[int]) -> str:
    """As in "0-2, 4-7"."""
    runs: list[list[int]] = []
    for number in sorted(set(numbers)):
        if runs and runs[-1][1] == number - 1:
            runs[-1][1] = number
        else:
            runs.append([number, number])
    shown = [str(first) if first == last else f"{first}-{last}" for first, last in runs[:LISTED_AT_MOST]]
    return ", ".join(shown) + (" and more" if len(runs) > LISTED_AT_MOST else "")


def listed(names: Sequence[str], at_most: int = LISTED_AT_MOST) -> str:
    return ", ".join(names[:at_most]) + (f" and {len(names) - at_most} more" if len(names) > at_most else "")


def each(noun: str) -> str:
    return f"{'an' if noun[0] in 'aeiou' else 'a'} {noun}"


def ending(status: int) -> str:
    """How a process ended. A negative status is a signal."""
    if status >= 0:
        return f"exited with status {status}"
    return f"was ended by {signal_name(-status)}"


def signal_name(number: int) -> str:
    try:
        return signal.Signals(number).name
    except ValueError:
        return f"signal {number}"


def sentence(text: str) -> str:
    """A name such as build_vocab.py keeps its case."""
    first = text.partition(" ")[0]
    return text[0].upper() + text[1:] if first in ("the", "a", "thread", "rank", "ranks") else text
