"""Durations, sizes and addresses, to text and back. A ValueError says what would have been right."""

import re

_QUANTITY = re.compile(r"((?:\d+\.?\d*|\.\d+)(?:e[+-]?\d{1,2})?)\s*([a-z]*)")
_SECONDS = {
    **dict.fromkeys(["ms"], 0.001),
    **dict.fromkeys(["", "s", "sec", "secs", "second", "seconds"], 1.0),
    **dict.fromkeys(["m", "min", "mins", "minute", "minutes"], 60.0),
    **dict.fromkeys(["h", "hour", "hours"], 3600.0),
    **dict.fromkeys(["d", "day", "days"], 86400.0),
}
_BYTES = {"b": 1.0, "kb": 1e3, "mb": 1e6, "gb": 1e9, "tb": 1e12, "kib": 2.0**10, "mib": 2.0**20, "gib": 2.0**30}


def parse_duration(text: str) -> float:
    return _parse(text, _SECONDS, "a duration such as 90s, 5min or 2h")


def parse_size(text: str) -> int:
    return round(_parse(text, _BYTES, "a size such as 200MB or 1GiB"))


def parse_address(text: str) -> tuple[str, int]:
    """A bare port is one on loopback."""
    host, _, port = text.rpartition(":")
    if not (
        re.fullmatch(r"[0-9]{1,5}", port)
        and 0 < int(port) < 65536
        and re.fullmatch(r"[\w.:\[\]-]{0,200}", host, re.ASCII)
    ):
        raise ValueError("a port, or HOST:PORT")
    return host.strip("[]") or "127.0.0.1", int(port)


def show_duration(seconds: float) -> str:
    if seconds >= 7200 and seconds % 3600 == 0:
        return f"{seconds / 3600:.12g}h"
    return f"{seconds / 60:.12g}min" if seconds >= 120 and seconds % 60 == 0 else f"{seconds:.12g}s"


def show_size(size_bytes: int) -> str:
    return f"{size_bytes // 10**6}MB" if size_bytes % 10**6 == 0 else f"{size_bytes}B"


def _parse(text: str, units: dict[str, float], expected: str) -> float:
    match = _QUANTITY.fullmatch(text.strip().lower())
    if not match or match[2] not in units or len(match[1]) > 30:
        raise ValueError(expected)
    return float(match[1]) * units[match[2]]
