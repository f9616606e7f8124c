"""Converts durations, sizes and addresses between text and numbers.

Each parser raises a ValueError whose message names what it expected, in words that can follow "Give".
"""

import re

# A longer number is a mistake, and could overflow a float.
MAX_NUMBER_CHARS = 30
MAX_PORT = 65535

_QUANTITY = re.compile(r"((?:\d+\.?\d*|\.\d+)(?:e[+-]?\d{1,2})?)\s*([a-z]*)")
_SECONDS = {
    "ms": 0.001,
    **dict.fromkeys(["", "s", "sec", "secs", "second", "seconds"], 1.0),
    **dict.fromkeys(["m", "min", "mins", "minute", "minutes"], 60.0),
    **dict.fromkeys(["h", "hour", "hours"], 3600.0),
    **dict.fromkeys(["d", "day", "days"], 86400.0),
}
_BYTES = {"b": 1.0, "kb": 1e3, "mb": 1e6, "gb": 1e9, "tb": 1e12, "kib": 2.0**10, "mib": 2.0**20, "gib": 2.0**30}


def parse_duration(text: str) -> float:
    """Returns the duration in seconds. A number with no unit is in seconds."""
    return _parse_quantity(text, _SECONDS, "a duration such as 90s, 5min or 2h")


def parse_size(text: str) -> int:
    """Returns the size in bytes."""
    return round(_parse_quantity(text, _BYTES, "a size such as 200MB or 1GiB"))


def parse_address(text: str) -> tuple[str, int]:
    """Returns the host and the port of "HOST:PORT". A port alone is on the loopback interface."""
    host, _, port = text.rpartition(":")
    is_port = re.fullmatch(r"[0-9]{1,5}", port) and 1 <= int(port) <= MAX_PORT
    is_host = re.fullmatch(r"[\w.:\[\]-]{0,200}", host, re.ASCII)
    if not (is_port and is_host):
        raise ValueError("a port, or HOST:PORT")
    return host.strip("[]") or "127.0.0.1", int(port)


def show_duration(seconds: float) -> str:
    """Returns text that `parse_duration` reads back, in the largest unit that gives a whole number above 1."""
    for unit in ("h", "min"):
        number, remainder = divmod(seconds, _SECONDS[unit])
        if number > 1 and remainder == 0:
            return f"{number:.12g}{unit}"
    return f"{seconds:.12g}s"


def show_size(size_bytes: int) -> str:
    """Returns text that `parse_size` reads back."""
    megabytes, remainder = divmod(size_bytes, 10**6)
    return f"{size_bytes}B" if remainder else f"{megabytes}MB"


def _parse_quantity(text: str, units: dict[str, float], expected: str) -> float:
    match = _QUANTITY.fullmatch(text.strip().lower())
    if not match:
        raise ValueError(expected)
    number, unit = match.groups()
    if unit not in units or len(number) > MAX_NUMBER_CHARS:
        raise ValueError(expected)
    return float(number) * units[unit]
