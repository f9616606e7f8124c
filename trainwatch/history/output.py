"""Reads each line of output once, for everything that wants to know."""

import re
from collections import deque
from dataclasses import dataclass, field

from trainwatch.history.failures import Failures, SeenFailure
from trainwatch.history.losses import Losses
from trainwatch.history.progress import Progress
from trainwatch.history.step_counters import StepCounters
from trainwatch.model.records import Output
from trainwatch.parse.metrics import MetricReader
from trainwatch.parse.tracebacks import FailureReader

LINES_KEPT = 30
SOURCES_KEPT = 1024

_ENDED_WELL = re.compile(
    r"(?i)exits successfully|training (?:is |has )?(?:complete|finished|done)|(?:done|finished) training"
)


@dataclass
class _Stream:
    metrics: MetricReader
    failures: FailureReader = field(default_factory=FailureReader)
    lines: int = 0


class OutputHistory:
    def __init__(self, progress: Progress, counts: StepCounters, pattern: str, is_live: bool) -> None:
        self.last_lines: deque[tuple[float, str]] = deque(maxlen=LINES_KEPT)
        self.losses = Losses()
        self.failures = Failures()
        self.streams: dict[str, _Stream] = {}
        self._progress, self._pattern, self._is_live = progress, pattern, is_live
        self._counts = counts
        self._last_bar: str | None = None

    def feed(self, output: Output) -> None:
        if output.source not in self.streams:
            if len(self.streams) >= SOURCES_KEPT:
                del self.streams[next(iter(self.streams))]
            self.streams[output.source] = _Stream(MetricReader("" if output.scalars else self._pattern))
        for line in output.lines:
            self._read(output, self.streams[output.source], line)

    def _read(self, output: Output, stream: _Stream, line: str) -> None:
        stream.lines += 1
        reading = None if stream.failures.is_in_traceback(line) else stream.metrics.read(line)
        if self._is_live and not output.old:
            self._counts.read(output.t, reading, line)
        if not reading or reading.loss is None:
            self.losses.read_heading(line)
        if reading:
            self.losses.read(output, reading, line)
            # Only within one stream is the order certain.
            if self._progress.read(output.t, reading, line, output.old) and self.failures.unresolved:
                self.failures.job_went_on(lambda each: each.source == output.source)
        if output.scalars:
            return
        if (failure := stream.failures.feed(line)) and not (output.old and failure.form == "report"):
            self.failures.add(SeenFailure(failure, output.t, output.source, stream.lines))
        elif not self._is_live and self.failures.unresolved and _ENDED_WELL.search(line):
            self.failures.ended_well(output.source)
        bar = reading.counter if reading and "of " in reading.counter and not failure else None
        if bar and bar == self._last_bar:
            self.last_lines.pop()  # it was redrawn in place
        self._last_bar = bar
        self.last_lines.append((output.t, line))
