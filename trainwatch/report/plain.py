"""The job's text stays text: nothing in it may steer a terminal, or start a line of its own."""

import re

_CONTROL = re.compile("[\x00-\x08\x0a-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")


def plain(text: str) -> str:
    return _CONTROL.sub(lambda match: ascii(match[0])[1:-1], text)


def as_lines(lines: list[str]) -> str:
    return "".join(f"{plain(line)}\n" for line in lines)


def notice(text: str) -> str:
    return as_lines([f"trainwatch: {text}"])
