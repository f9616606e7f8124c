"""Parses each line of the job's output once, and passes the result to every history that needs it."""

import itertools
import re
from collections import deque
from dataclasses import dataclass, field

from trainwatch.ecosystem.libraries import deepspeed
from trainwatch.history.bounded import BoundedDict
from trainwatch.history.failures import Failures, SeenFailure
from trainwatch.history.headway import Headway
from trainwatch.history.latest_values import LatestValues
from trainwatch.history.losses import Losses
from trainwatch.history.named_paths import NamedPaths
from trainwatch.history.outlook import Outlook
from trainwatch.history.progress import Progress
from trainwatch.history.step_counters import StepCounters
from trainwatch.history.warnings import Warnings
from trainwatch.model.records import Output, ScalarStep
from trainwatch.parse.metrics import MetricReader, Reading
from trainwatch.parse.tracebacks import FailureReader

LINES_KEPT = 30  # An incident quotes this many lines, which is about one screen.
SOURCES_KEPT = 1024  # This bounds memory for a job that keeps opening new log files.
QUOTED_SCALARS_CHARS = 2000  # A step may log hundreds of scalars, and an incident quotes it as one line.

_ENDED_WELL = re.compile(
    rf"(?i){deepspeed.SUCCESS_MESSAGE}|training (?:is |has )?(?:complete|finished|done)|(?:done|finished) training"
)


@dataclass
class _Stream:
    """The parsers of one source of output, which keep state from line to line."""

    metrics: MetricReader
    failures: FailureReader = field(default_factory=FailureReader)
    lines: int = 0


class OutputHistory:
    """Keeps what the job's output has shown: its losses, its failures and its last lines."""

    def __init__(self, progress: Progress, counts: StepCounters, pattern: str, is_live: bool) -> None:
        self.last_lines: deque[tuple[float, str]] = deque(maxlen=LINES_KEPT)
        self.losses = Losses()
        self.failures = Failures()
        self.warnings = Warnings()
        self.headway = Headway()
        self.outlook = Outlook(counts.sample_lag_s)
        self.latest = LatestValues()
        self.named_paths = NamedPaths()
        self.streams: BoundedDict[str, _Stream] = BoundedDict(SOURCES_KEPT)
        self._progress = progress
        self._step_counters = counts
        self._pattern = pattern
        self._is_live = is_live
        self._last_bar: str | None = None

    def feed(self, output: Output) -> None:
        if output.state:
            self.latest.read_state(output.state)
            if output.state.plan:
                self.outlook.read_plan(output.t, output.source, output.state.plan)
            return
        if output.source not in self.streams:
            # The user's pattern is written for what the job prints, and not for TensorBoard's scalars.
            self.streams[output.source] = _Stream(MetricReader("" if output.scalars else self._pattern))
        stream = self.streams[output.source]
        for scalars in output.scalar_steps:
            reading = stream.metrics.read_scalars(scalars.step, scalars.numbers(), scalars.is_validation)
            self._add_reading(output, reading, _quoted(scalars))
            self.latest.read_scalars(output, scalars, reading)
        read: list[tuple[Reading | None, str]] = []
        for line in output.lines:
            stream.lines += 1
            is_in_traceback = stream.failures.is_in_traceback(line)
            reading = None if is_in_traceback else stream.metrics.read(line)
            self._add_reading(output, reading, line)
            if self._is_live and not is_in_traceback:  # The scan of a log has no snapshot to show these in.
                read.append((reading, line))
            if not output.scalars:
                self._add_printed_line(output, stream, reading, line)
        self._read_for_snapshot(output, stream, read)

    def _read_for_snapshot(self, output: Output, stream: _Stream, read: list[tuple[Reading | None, str]]) -> None:
        """A snapshot shows only the latest, so of a counter's lines it needs only those at a lap's ends."""
        is_training = self._step_counters.best is not None
        begins_lap = False
        for (reading, line), (following, _) in itertools.pairwise([*read, (None, "")]):
            goes_on = reading is not None and following is not None and _continues(reading, following)
            is_needed, begins_lap = begins_lap or not goes_on, not goes_on
            if is_needed:
                self.outlook.read(output.t, output.source, reading, line)
            elif reading and following and reading.is_bar and reading.validation_loss == following.validation_loss:
                continue
            self.latest.read_line(reading, line, stream.metrics.notation, is_training)
            self.named_paths.read(line)

    def _add_reading(self, output: Output, reading: Reading | None, line: str) -> None:
        if self._is_live and not output.old:
            self._step_counters.read(output.t, reading, line)
        if not reading or reading.loss is None:
            self.losses.read_heading(line)
        if not reading:
            return
        self.losses.read(output, reading, line)
        if self._is_late_copy(output, reading):
            return
        frozen_probe = self._step_counters.frozen_probe
        self._progress.probe_froze_at_step = frozen_probe.value if frozen_probe else None
        has_advanced = self._progress.read(output.t, reading, line, output.old)
        is_first_loss = reading.loss is not None and self._progress.stepped_at == output.t
        if (has_advanced or is_first_loss) and not output.old:
            self.headway.read(output.t, reading, line)
        if has_advanced and self.failures.unresolved:
            # The order of a failure and a step is certain only within one stream.
            self.failures.job_went_on(lambda failure: failure.source == output.source)

    def _is_late_copy(self, output: Output, reading: Reading) -> bool:
        """TensorBoard's writer may flush minutes later. A step that a better counter has long shown is no progress."""
        is_event_file = output.scalars and not output.is_from_probe
        return is_event_file and reading.step is not None and self._step_counters.has_shown(reading.step, output.source)

    def _add_printed_line(self, output: Output, stream: _Stream, reading: Reading | None, line: str) -> None:
        self.warnings.read(output.t, output.source, line)
        failure = stream.failures.feed(line)
        if failure and not (output.old and failure.form == "report"):
            self.failures.add(SeenFailure(failure, output.t, output.source, stream.lines))
        elif not self._is_live and self.failures.unresolved and _ENDED_WELL.search(line):
            self.failures.ended_well(output.source)
        bar = reading.counter if reading and reading.is_bar and not failure else None
        if bar and bar == self._last_bar:
            self.last_lines.pop()  # The bar was redrawn in place, so only its latest state is kept.
        self._last_bar = bar
        self.last_lines.append((output.t, line))


def _continues(earlier: Reading, later: Reading) -> bool:
    if earlier.step is None or later.step is None or later.step < earlier.step or earlier.counter != later.counter:
        return False
    return (earlier.total, earlier.epoch, earlier.rank) == (later.total, later.epoch, later.rank)


def _quoted(scalars: ScalarStep) -> str:
    """Returns the scalars of one step as the line that an incident quotes."""
    heading = f"validation step {scalars.step}" if scalars.is_validation else f"step {scalars.step}"
    values = (f"{tag}: {value:.6g}" for tag, value in scalars.numbers().items())
    return " | ".join([heading, *values])[:QUOTED_SCALARS_CHARS]
