"""Formats durations, sizes, counts and exit statuses for people to read."""

import math
import signal
from collections.abc import Iterable, Sequence

MINUTE_S = 60
HOUR_S = 3600
DAY_S = 86400

# A longer list would not fit in a line or two of a terminal.
LISTED_AT_MOST = 8

# Many JSON readers hold every number in a double, which is exact for whole numbers only below this.
_EXACT_INTEGERS_BELOW = 2**53


def duration(seconds: float) -> str:
    """Returns a short duration such as "12 ms", "5.2 s" or "3.5 h"."""
    # The first two limits are where rounding to two digits would reach 100 ms and 10 s.
    if seconds < 0.0995:
        return f"{seconds * 1000:.2g} ms"
    if seconds < 9.95:
        return f"{seconds:.2g} s"
    if seconds < 2 * MINUTE_S:
        return f"{seconds:.0f} s"
    if seconds < 2 * HOUR_S:
        return f"{seconds / MINUTE_S:.0f} min"
    if seconds < 2 * DAY_S:
        return f"{seconds / HOUR_S:.1f} h"
    return f"{seconds / DAY_S:.1f} days"


def size(size_bytes: float) -> str:
    """Returns a short size in decimal units, such as "243 MB". Zero is "0 MB"."""
    if 0 < size_bytes < 1e3:
        return f"{size_bytes:.0f} bytes"
    if 1e3 <= size_bytes < 1e6:
        return f"{size_bytes / 1e3:.0f} kB"
    if 1e6 <= size_bytes < 9.95e6:
        return f"{size_bytes / 1e6:.2g} MB"
    if size_bytes >= 1e9:
        return f"{size_bytes / 1e9:.1f} GB"
    return f"{size_bytes / 1e6:.0f} MB"


def json_number(value: float | None) -> float | str | None:
    """Returns a value that JSON can hold: NaN and the infinities become text, and a whole number becomes an int."""
    if value is None:
        return None
    if not math.isfinite(value):
        return str(value)
    if float(value).is_integer() and abs(value) < _EXACT_INTEGERS_BELOW:
        return int(value)
    return value


def count(number: int, noun: str) -> str:
    """Returns the number with its noun, such as "1 rank" or "2 ranks"."""
    return f"{number} {noun}" if number == 1 else f"{number} {noun}s"


def spans(numbers: Iterable[int]) -> str:
    """Returns the numbers as ranges, such as "0-2, 4-7"."""
    ranges: list[list[int]] = []
    for number in sorted(set(numbers)):
        if ranges and ranges[-1][1] == number - 1:
            ranges[-1][1] = number
        else:
            ranges.append([number, number])
    shown = [str(first) if first == last else f"{first}-{last}" for first, last in ranges[:LISTED_AT_MOST]]
    return ", ".join(shown) + (" and more" if len(ranges) > LISTED_AT_MOST else "")


def listed(names: Sequence[str], at_most: int = LISTED_AT_MOST) -> str:
    """Returns the first names and how many are left out, such as "a, b and 3 more"."""
    return ", ".join(names[:at_most]) + (f" and {len(names) - at_most} more" if len(names) > at_most else "")


def ending(status: int) -> str:
    """Returns how a process ended, such as "exited with status 1". A negative status is a signal."""
    if status >= 0:
        return f"exited with status {status}"
    return f"was ended by {signal_name(-status)}"


def signal_name(number: int) -> str:
    try:
        return signal.Signals(number).name
    except ValueError:
        return f"signal {number}"


def sentence(text: str) -> str:
    """Capitalizes the first word, unless it is a name such as build_vocab.py, which must keep its case."""
    first_word = text.partition(" ")[0]
    if first_word in ("the", "a", "thread", "rank", "ranks"):
        return text[0].upper() + text[1:]
    return text
