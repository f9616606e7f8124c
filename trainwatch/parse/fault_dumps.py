"""Reads the stacks that Python's faulthandler prints after a fatal error."""

import re

from trainwatch.ecosystem.libraries import python
from trainwatch.ecosystem.system import linux
from trainwatch.model.stacks import Frame
from trainwatch.parse.failures import Failure
from trainwatch.parse.user_code import is_standard

# These limits are our choice. The first bounds the memory that a deep recursion can take.
MAX_FRAMES = 200
MAX_STRAY_LINES = 3  # After more lines of other output in a row, the dump is taken to be over.

# A traceback has a comma before "in", and a dump has none. Pasted logs may have typographic quotes.
FRAME = re.compile(r"""File ["“](.+?)["”], line (\d{1,9})(?:,? in ?(.*))?$""")
_THREAD_HEADER = re.compile(r"(Current thread|Thread|Stack)\b.*\(most recent call first\)")


class DumpReader:
    """Fills `failure` with the frames of the thread that crashed.

    If the dump marks no thread as the current one, that is taken to be a thread that was not waiting.
    """

    def __init__(self, error: str, rank: int | None) -> None:
        # Python aborts after any fatal error that is not a signal.
        signal = linux.SIGNALS_BY_DESCRIPTION.get(error, linux.SIGABRT)
        self.failure = Failure("dump", error, rank=rank, status=-signal)
        self._frames: list[Frame] | None = None  # These are of the thread that is being read.
        self._reads_current_thread = False
        self._has_current_thread = False
        # A fatal error that is not a signal may come before Python has run its first frame.
        self._may_be_outside_python = error in linux.SIGNALS_BY_DESCRIPTION
        self._stray_lines = 0

    def takes(self, text: str) -> bool:
        """Reads the line if it is part of the dump, and returns whether it was."""
        if self._stray_lines > MAX_STRAY_LINES:
            return False
        if header := _THREAD_HEADER.match(text):
            self._begin_thread(header[1])
        elif text == "<no Python frame>":
            self.failure.is_outside_python = self._may_be_outside_python
        elif self._frames is not None and (frame := _dumped_frame(text)):
            self._add_caller(self._frames, frame)
        else:
            self._stray_lines += 1
            return False
        self._stray_lines = 0
        return True

    def _begin_thread(self, header: str) -> None:
        self._frames = []
        self._reads_current_thread = header != "Thread"
        if header == "Stack":
            # This form shows only one thread, so others may be running Python.
            self._may_be_outside_python = False

    def _add_caller(self, frames: list[Frame], frame: Frame) -> None:
        self._may_be_outside_python = False
        self.failure.is_outside_python = False
        is_innermost = not frames
        if is_innermost and self._is_likeliest_to_have_crashed(frame):
            self.failure.frames = frames
            self._has_current_thread = self._reads_current_thread
        if len(frames) < MAX_FRAMES:
            frames.insert(0, frame)

    def _is_likeliest_to_have_crashed(self, innermost: Frame) -> bool:
        if self._reads_current_thread:
            return True
        is_waiting = is_standard(innermost.file) or innermost.name in python.WAITING_FUNCTIONS
        return not (is_waiting or self._has_current_thread)


def _dumped_frame(text: str) -> Frame | None:
    match = FRAME.match(text)
    if match is None or ", in " in text:
        return None
    return Frame(match[1], match[3] or "<module>", int(match[2]))
