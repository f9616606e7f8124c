"""What launchers put in front of a line."""

import re

_PREFIX = re.compile(
    r"\[(?:rank|default)(\d{1,6})\]: ?|\[\d+,(\d{1,6})\]<std(?:out|err)>: ?| {0,4}(\d{1,5}):(?: |$)"
    r"|\(\w[\w.]* pid=\d+[^)]{0,40}\) |[\w.-]{1,60}: (?=\[rank\d)|\d{4}-\d\d-\d\dT[\d:.]+Z "
)


def without_prefix(line: str) -> tuple[int | None, str]:
    """The rank, where one is given, and the rest. The innermost is torch's own, and so the global rank."""
    rank = None
    while match := _PREFIX.match(line):
        rank = next((int(each) for each in match.groups() if each), rank)
        line = line[match.end() :]
    return rank, line
