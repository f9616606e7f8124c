"""The patterns for what launchers, schedulers, shells and compiled code print outside a traceback."""

import re
from functools import cache
from itertools import permutations

from trainwatch.ecosystem.catalog import all_software, any_of
from trainwatch.ecosystem.keywords import keywords_of
from trainwatch.ecosystem.system import linux


@cache
def line_prefix() -> re.Pattern[str]:
    """Returns the pattern of what a launcher puts in front of a line. If a group matches, it is the rank."""
    return any_of(pattern for software in all_software() for pattern in software.line_prefixes)


@cache
def message_starts() -> tuple[str, ...]:
    """Returns the words with which a message starts, even if it follows other output on the same line."""
    return tuple(start for software in all_software() for start in software.message_starts)


@cache
def summary_starts() -> tuple[str, ...]:
    """Returns how the lines start that only repeat earlier steps and losses, in lower case."""
    return tuple(start for software in all_software() for start in software.summary_starts)


@cache
def standalone_error() -> re.Pattern[str]:
    """Returns the pattern of the known errors that count on a line of their own."""
    return any_of(_standalone_errors())


@cache
def abort_message() -> re.Pattern[str]:
    """Returns the pattern of what compiled code prints before it aborts. If a group matches, it is the error."""
    return any_of(pattern for software in all_software() for pattern in software.abort_messages)


@cache
def exit_reports() -> list[re.Pattern[str]]:
    """Returns the patterns of launchers' reports, with the groups `status` or `signal`, and perhaps `rank`."""
    return [re.compile(pattern) for software in all_software() for pattern in software.exit_reports]


@cache
def refusal() -> re.Pattern[str]:
    """Returns the pattern of the one line that an interpreter or an argument parser prints when it refuses to run."""
    return any_of((pattern for software in all_software() for pattern in software.refusals), re.IGNORECASE)


@cache
def failure_keywords() -> tuple[str, ...]:
    """Returns plain strings of which every one-line report of a failure has at least one.

    They are much faster to search for than the patterns from which they are derived.
    """
    patterns = _standalone_errors()
    for software in all_software():
        patterns += [*software.abort_messages, *software.exit_reports]
    keywords = {keyword for pattern in patterns for keyword in keywords_of(pattern)}
    # A shell reports a signal by its description alone.
    keywords.update(linux.SIGNALS_BY_DESCRIPTION)
    # "OOMKilled" adds nothing to "Killed".
    redundant = {longer for shorter, longer in permutations(keywords, 2) if shorter in longer}
    return tuple(sorted(keywords - redundant))


def _standalone_errors() -> list[str]:
    return [pattern for software in all_software() for pattern, signature in software.errors.items() if signature.alone]
