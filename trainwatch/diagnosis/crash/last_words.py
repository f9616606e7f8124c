"""What a job printed before it ended, where no traceback explains the end.

Most such reasons have no form that could be recognised, as after `sys.exit("message")`. So the last line is quoted,
and a verdict never says that the output gives no reason.
"""

from trainwatch.history.history import History
from trainwatch.parse.failures import is_error_message

QUOTED_CHARS = 300
LINES_SEARCHED = 5  # A shell or a launcher may add a few of its own.


def error_message(history: History) -> str | None:
    """The last one-line error of an interpreter, a shell or an argument parser, unless a step came after it."""
    for line in reversed(_lines(history)[-LINES_SEARCHED:]):
        if is_error_message(line):
            return line[:QUOTED_CHARS]
        if _is_last_step(history, line):
            break
    return None


def evidence(history: History, quoted: str | None) -> list[str]:
    """`quoted` is in the headline already."""
    lines = _lines(history)
    if not lines:
        return ["None of its output was seen."]
    last = lines[-1][:QUOTED_CHARS]
    return [] if last == quoted else [f'The last line of its output was: "{last}".']


def _lines(history: History) -> list[str]:
    return [line.strip() for _, line in history.output.last_lines if line.strip()]


def _is_last_step(history: History, line: str) -> bool:
    return line == (history.progress.last_line or "").strip()
