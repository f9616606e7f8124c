"""Quotes what a job printed last, where no traceback explains its end.

Most such reasons have no form that could be recognized, as after `sys.exit("message")`. So the last line is quoted,
and an incident never says that the output gives no reason.
"""

from trainwatch.detectors.crash.first_failure import Crash
from trainwatch.history.history import History
from trainwatch.model.kinds import CrashCause
from trainwatch.parse.failures import is_error_message

QUOTED_CHARS = 300  # A longer line would crowd out the rest of the incident.
STREAMS_QUOTED = 2  # This is enough for stdout and stderr.


def error_message(history: History, crash: Crash, cause: CrashCause) -> str | None:
    """Returns the one-line error of an interpreter, a shell or an argument parser that explains an unknown crash."""
    # A message that names no rank cannot be attributed to the rank that ended first.
    if cause != "unknown" or crash.silent_rank:
        return None
    message = _message_after_last_step(history, crash.last_lines)
    is_the_failure_itself = message and crash.failure and crash.failure.error in message
    return None if is_the_failure_itself else message


def final_lines(history: History, crash: Crash, cause: CrashCause) -> list[str]:
    """Returns the last lines of the latest streams, except for the error message. A line of progress comes last."""
    lines = list(dict.fromkeys(stream[-1] for stream in crash.last_lines))
    lines.sort(key=lambda line: _is_last_step(history, line))
    message = error_message(history, crash, cause)
    return [line[:QUOTED_CHARS] for line in lines if line[:QUOTED_CHARS] != message][:STREAMS_QUOTED]


def describe(history: History, crash: Crash, cause: CrashCause) -> str:
    """Returns a line of evidence that says how the output ended."""
    if not crash.last_lines:
        return "trainwatch saw no output from the job."
    quotes = [f'"{line}"' for line in final_lines(history, crash, cause)]
    if not quotes:
        return "That message was the last line of the job's output."
    return f"The job's output ended with {', and in another stream with '.join(quotes)}."


def _message_after_last_step(history: History, streams: list[list[str]]) -> str | None:
    for lines in streams:
        for line in reversed(lines):
            if is_error_message(line):
                return line[:QUOTED_CHARS]
            if _is_last_step(history, line):
                break
    return None


def _is_last_step(history: History, line: str) -> bool:
    return line == (history.progress.last_line or "").strip()
