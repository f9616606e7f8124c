"""Tracebacks and faulthandler's dumps. Other output may come between their lines, and their indentation may be lost."""

import re

from trainwatch.model.stacks import Code, Frame
from trainwatch.parse.failures import SIGNALS, Failure, report_in
from trainwatch.parse.prefixes import without_prefix
from trainwatch.parse.signatures import FAILED_START
from trainwatch.parse.traceback_formats import TracebackFormats
from trainwatch.parse.user_code import is_standard

MAX_FRAMES = 200
MAX_CHAIN = 8
MAX_DETAIL_LINES = 12
MAX_STRAY_LINES = 40
MAX_RANKS = 4096  # in one stream. A reader that is dropped loses the traceback that it was reading

_FRAME = re.compile(r"""File ["“](.+?)["”], line (\d{1,9})(?:,? in ?(.*))?$""")
_ERROR = re.compile(
    r"(?:[A-Za-z_][\w.]*\.)?(?:\w*(?:Error|Exception|Exit|Interrupt|Iteration|Timeout|Warning)|Empty|Full|error|timeout)(?::|$)"
)
_OTHER_ERROR = re.compile(r"(?:[a-z_][\w.]*\.)?[A-Z][a-z]\w+(?:: |$)")
_OWNER = re.compile(
    r"Exception in thread (.{1,200}?):$|(?:^|[\s\]])Process (\S{1,200}):$|Process (\d{1,6}) terminated with the"
)
_QUOTES = re.compile(r"Caught \w+ in (?:DataLoader worker process (\d{1,4})|replica|pin memory)")
_FATAL = re.compile(r"Fatal Python error: (.+)")
_THREAD = re.compile(r"(Current thread|Thread|Stack)\b.*\(most recent call first\)")
_SUMMARY_FIELD = re.compile(r"(rank|exitcode) +: (-?\d{1,6})\b")
_WAITS = {"wait", "get", "select", "poll", "sleep", "accept", "_recv", "acquire", "join", "_worker"}


class FailureReader:
    """For one stream. Returns each failure once it is recognisable; its details fill in as they come."""

    def __init__(self) -> None:
        self._readers: dict[int | None, _RankReader] = {}

    def feed(self, line: str) -> Failure | None:
        rank, text = without_prefix(line)
        if rank not in self._readers and len(self._readers) >= MAX_RANKS:
            del self._readers[next(iter(self._readers))]
        reader = self._readers.get(rank) or self._readers.setdefault(rank, _RankReader(rank))
        found = [reader.feed(each) for each in reader.dialects.respell(text, reader.is_open)]
        return next(filter(None, found), None)

    def is_in_traceback(self, line: str) -> bool:
        """Whether this, the next line, is the source under a frame. `step = 0` there is no step."""
        reader = self._readers.get(without_prefix(line)[0])
        return reader is not None and reader.after_frame


class _RankReader:
    def __init__(self, rank: int | None) -> None:
        self.dialects = TracebackFormats()
        self._rank = rank
        self._open: Failure | None = None  # its frames are being read
        self._last: Failure | None = None  # its message may go on
        self._next = Failure("exception")  # what has been announced of the next one
        self._stray = 0
        self.after_frame = self._ignoring = self._quoted = False
        self._summary: Failure | None = None
        self._dump: _Dump | None = None

    @property
    def is_open(self) -> bool:
        return self._open is not None

    def feed(self, line: str) -> Failure | None:
        text = line.strip().removeprefix("| ").strip()
        after_frame, self.after_frame = self.after_frame, False
        if self._dump and self._dump.takes(text):
            return None
        if "Fatal" in text and (fatal := _FATAL.search(text)):
            if re.search(FAILED_START, text):  # no signal is behind it
                return Failure("exception", fatal[0], rank=self._rank)
            self._dump = _Dump(Failure("dump", fatal[1], rank=self._rank, status=-SIGNALS.get(fatal[1], 6)))
            return self._dump.failure
        if "Traceback (most recent call last)" in text:
            self._begin(quoted="Original Traceback" in text)
        elif "File " in text and (frame := _FRAME.search(text)):
            self._add_frame(Frame(frame[1], (frame[3] or "").strip(), int(frame[2])))
        elif self._open and self._open.frames and self._is_error(line, text, after_frame):
            return self._finish(self._open, text)
        elif self._open and after_frame:
            last = self._open.frames[-1]
            self._open.frames[-1] = Frame(last.file, last.function, last.line, Code(text[:200]))
        elif not self._announces(text):
            return self._other(text)
        return None

    def _begin(self, quoted: bool = False) -> None:
        self._open, self._next, self._stray = self._next, Failure("exception"), 0
        if quoted and self._last:
            self._last.origin, self._last.wraps = self._open, True
            worker = _QUOTES.search(self._last.text)
            self._open.loader_worker = int(worker[1]) if worker and worker[1] else None
        self._quoted, self._last = quoted and self._last is not None, None

    def _add_frame(self, frame: Frame) -> None:
        if self._open is None:
            self._begin()
        assert self._open is not None
        frames = self._open.frames
        frames.append(frame)
        if len(frames) > MAX_FRAMES:
            del frames[MAX_FRAMES // 2]
        self.after_frame, self._stray = True, 0

    def _is_error(self, line: str, text: str, after_frame: bool) -> bool:
        if after_frame and line.startswith("    "):
            return False
        return bool(
            _ERROR.match(text) or (self._stray <= 2 and not line.startswith("    ") and _OTHER_ERROR.match(text))
        )

    def _finish(self, failure: Failure, error: str) -> Failure | None:
        failure.error, self._open, self._last, self._stray = error, None, failure, 0
        ignoring, self._ignoring = self._ignoring, False
        if self._quoted or ignoring:
            return None
        failure.rank = self._rank if failure.rank is None else failure.rank
        if self._summary and "ChildFailedError" not in error:
            failure.rank, failure.summary = self._summary.rank, self._summary.summary
        return failure

    def _announces(self, text: str) -> bool:
        if text.startswith(("The above exception was the direct", "During handling of the above")) and self._last:
            last = self._last
            self._next = Failure("exception", thread=last.thread, process=last.process, wraps=text.startswith("The"))
            self._next.origin = last if len(last.chain) < MAX_CHAIN else last.chain[0]
        elif "Exception ignored" in text or "--- Logging error ---" in text:
            self._ignoring, self._stray = True, 0
        elif text.endswith(":") and (owner := _OWNER.search(text)):
            self._next = Failure(
                "exception", thread=owner[1], process=owner[2], rank=int(owner[3]) if owner[3] else None
            )
            self._next.summary = "first" if owner[3] else None
        elif text.endswith("RemoteTraceback:"):
            self._next = Failure("exception", process="worker")
        else:
            return False
        self._stray = 0
        return True

    def _other(self, text: str) -> Failure | None:
        self._stray += 1
        if self._stray == MAX_STRAY_LINES:
            self._open = self._last = self._summary = None
            self._next, self._ignoring = Failure("exception"), False
        if text == "Failures:" or text.startswith("Root Cause (first"):
            self._summary, self._last = Failure("report", summary="other" if text == "Failures:" else "first"), None
        elif self._summary and (field := _SUMMARY_FIELD.match(text)):
            self._stray = 0
            if field[1] == "rank":
                self._summary = Failure("report", rank=int(field[2]), summary=self._summary.summary)
            elif self._summary.summary == "first":
                self._summary.error, self._summary.status = f"torchrun: {text}", int(field[2])
                return self._summary
        elif report := report_in(text, self._rank):
            return report
        elif self._last and self._stray <= MAX_DETAIL_LINES:
            self._last.detail.append(text[:400])
        return None


class _Dump:
    """Keeps the frames of the thread that crashed. Where none is marked, that is the one that was not waiting."""

    def __init__(self, failure: Failure) -> None:
        self.failure = failure
        self._thread: list[Frame] | None = None
        self._is_current = self._found_current = False
        self._may_be_outside_python = failure.error in SIGNALS  # any other fatal error may come before the first frame
        self._stray = 0

    def takes(self, text: str) -> bool:
        if self._stray > 3:
            return False
        if header := _THREAD.match(text):
            self._thread, self._is_current = [], header[1] != "Thread"
            self._may_be_outside_python &= header[1] != "Stack"  # which shows one thread only
        elif text == "<no Python frame>":
            self.failure.is_outside_python = self._may_be_outside_python
        elif self._thread is not None and (match := _FRAME.match(text)) and ", in " not in text:
            frame = Frame(match[1], match[3] or "<module>", int(match[2]))
            self._may_be_outside_python = self.failure.is_outside_python = False
            works = not (is_standard(frame.file) or frame.name in _WAITS)
            if not self._thread and (self._is_current or (works and not self._found_current)):
                self.failure.frames, self._found_current = self._thread, self._is_current
            if len(self._thread) < MAX_FRAMES:
                self._thread.insert(0, frame)
        else:
            self._stray += 1
            return False
        self._stray = 0
        return True
