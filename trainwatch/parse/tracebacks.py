"""The report that Python prints when a thread or a multiprocessing child dies of an exception."""

import re
from dataclasses import dataclass, field

from trainwatch.model.stacks import Code, Frame

MAX_FRAMES = 100
MAX_LINES = 400

_HEADER = re.compile(r"Exception in thread (.{1,200}?):$|(?:^|\s)Process (\S{1,200}):$")
_FRAME = re.compile(r'\s+File "(.+)", line (\d{1,9}), in (.+)')
_ERROR = re.compile(
    r"[A-Za-z_][\w.]*(?:Error|Exception|Exit|Interrupt|Iteration|Empty|Full|Timeout)\b|[A-Za-z_][\w.]*: "
)


@dataclass
class Death:
    name: str
    is_thread: bool
    frames: list[Frame] = field(default_factory=list)
    error: str | None = None


class DeathReader:
    """Other output may come between the lines of a report."""

    def __init__(self) -> None:
        self._death: Death | None = None
        self._lines = 0

    def feed(self, line: str) -> Death | None:
        """Returns the death as soon as it begins; its frames and error fill in as they come."""
        if line.endswith(":") and (header := _HEADER.search(line)):
            self._death, self._lines = Death(header[1] or header[2], is_thread=bool(header[1])), 0
            return self._death
        if self._death:
            self._continue(self._death, line)
        return None

    def _continue(self, death: Death, line: str) -> None:
        self._lines += 1
        if self._lines > MAX_LINES:
            self._death = None
        elif frame := _FRAME.match(line):
            death.frames = [*death.frames[-MAX_FRAMES:], Frame(frame[1], frame[3], int(frame[2]))]
        elif death.frames and line.startswith("    ") and not death.frames[-1].code:
            last = death.frames[-1]
            death.frames[-1] = Frame(last.file, last.function, last.line, Code(line.strip()))
        elif death.frames and _ERROR.match(line):
            death.error, self._death = line, None
