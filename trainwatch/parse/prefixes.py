"""Removes what launchers put in front of a line."""

from trainwatch.ecosystem.output import line_prefix


def without_prefix(line: str) -> tuple[int | None, str]:
    """Returns the rank that the prefixes give, if any, and the rest of the line.

    If several prefixes give a rank, the last one counts. That one is torch's own, and so has the global rank.
    """
    prefix = line_prefix()
    rank = None
    while match := prefix.match(line):
        if match.lastindex:
            rank = int(match[match.lastindex])
        line = line[match.end() :]
    return rank, line
