"""What a job printed before it ended, where no traceback explains the end.

Most such reasons have no form that could be recognised, as after `sys.exit("message")`. So the last line is quoted,
and a verdict never says that the output gives no reason.
"""

from trainwatch.history.history import History
from trainwatch.parse.failures import is_error_message

QUOTED_CHARS = 300
STREAMS_QUOTED = 2


def error_message(history: History, streams: list[list[str]]) -> str | None:
    """The last one-line error of an interpreter, a shell or an argument parser, unless a step came after it."""
    for lines in streams:
        for line in reversed(lines):
            if is_error_message(line):
                return line[:QUOTED_CHARS]
            if _is_last_step(history, line):
                break
    return None


def evidence(history: History, streams: list[list[str]], quoted: str | None) -> list[str]:
    """`quoted` is in the headline already."""
    if not streams:
        return ["None of its output was seen."]
    last = sorted(dict.fromkeys(lines[-1] for lines in streams), key=lambda line: _is_last_step(history, line))
    quotes = [f'"{line[:QUOTED_CHARS]}"' for line in last if line[:QUOTED_CHARS] != quoted][:STREAMS_QUOTED]
    return [f"Its output ended with {', and in another stream with '.join(quotes)}."] if quotes else []


def _is_last_step(history: History, line: str) -> bool:
    return line == (history.progress.last_line or "").strip()
