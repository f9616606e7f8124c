"""Feeds finished logs to the engine. A log has no clock, so all its records come at one moment."""

import copy
import itertools
import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field

from trainwatch import __version__
from trainwatch.config.settings import Settings
from trainwatch.detectors.context import position
from trainwatch.detectors.loss.rule import NON_FINITE_VALUES
from trainwatch.engine.engine import Engine
from trainwatch.history.losses import Losses
from trainwatch.model import records
from trainwatch.model.incident import Incident
from trainwatch.parse.formats import Format, Text, format_of
from trainwatch.parse.metrics import MetricReader
from trainwatch.parse.redact import Redactor
from trainwatch.parse.row_lines import Line, guessed_comma
from trainwatch.sensors.logfile import LogFile
from trainwatch.sensors.output import OwnLines
from trainwatch.watch.replay import published

BLOCKS_READ_WHOLE = 2
ONSETS_READ_WHOLE = 4
LINES_PER_RECORD = 200
NOT_IN_A_LOG = (
    "a hang, memory, or a kill that printed nothing: a log that just stops looks like one that is still being written"
)
SKIMMED = "short episodes, and the exact start of a climb, in the middle of a large log, which was skimmed"


@dataclass
class ScanResult:
    step: float | None = None
    epoch: float | None = None
    loss: float | None = None
    incidents: list[Incident] = field(default_factory=list)
    unseen: list[str] = field(default_factory=list)


def scan(logs: Sequence[LogFile], settings: Settings, advance: Callable[[int], object]) -> ScanResult:
    started = records.Started("scan", 0, [], {}, version=__version__)
    engine, redactor = Engine(started, settings), Redactor()
    incidents: dict[int, Incident] = {}
    unseen = [NOT_IN_A_LOG]

    def feed(record: records.Record) -> None:
        incidents.update((each.number, each.incident) for each in published(engine.feed(record)))

    for log in logs:
        own = OwnLines()
        for lines in _lines_in(log, engine, advance, unseen):
            for run, of_run in itertools.groupby(lines, key=lambda line: line.run):
                source = f"{log.name}, {redactor.text(run)}" if run else log.name
                texts = (redactor.text(line.text) for line in of_run if not own.includes(line.text))
                while batch := list(itertools.islice(texts, LINES_PER_RECORD)):
                    feed(records.Output(source, batch))
        if log.was_cut_off:
            unseen.append(f"the end of {log.name}: its gzip stream is cut off or damaged")
    feed(records.Ended())
    output = engine.history.output
    for source, stream in output.streams.items():
        if stream.metrics.notation.guessed:
            unseen.append(guessed_comma(source, stream.metrics.notation.guessed))
    if not any(incident.kind == "loss" for incident in incidents.values()):
        unseen += _passing_nans(output.losses)
    last = output.losses.position
    if last.loss is None:
        unseen.append("the loss: no training loss was recognised. If one is printed, set output.pattern")
    unseen = [redactor.text(each) for each in dict.fromkeys(unseen)]
    return ScanResult(last.step, last.epoch, last.loss, list(incidents.values()), unseen)


def _passing_nans(losses: Losses) -> Iterator[str]:
    """Whether they are an incident depends on how long they lasted, which a log does not show."""
    for series in losses.series.values():
        if (episode := series.longest_ended) and episode.count >= NON_FINITE_VALUES:
            where = position(episode.first.step, episode.first.epoch)
            yield (
                f"whether the loss recovered or the job began anew: {episode.count} values in a row in {series.source}"
                f"{f', from {where},' if where else ''} were not finite, and finite ones follow"
            )


def _lines_in(
    log: LogFile, engine: Engine, advance: Callable[[int], object], unseen: list[str]
) -> Iterator[Iterable[Line]]:
    """Block by block: the start and the end whole, and the middle skimmed, but for where the loss goes bad."""
    pattern, blocks = engine.history.settings.output.pattern, log.blocks(advance)
    first = next(blocks)
    # The user's pattern is written for the lines as they stand.
    reader = Text() if pattern else format_of(first, log.name)
    held: list[bytes] = []
    onsets, was_ordinary = 0, True
    for number, block in enumerate(itertools.chain([first], blocks)):
        held.append(block)
        if number < BLOCKS_READ_WHOLE:
            yield reader.feed(held.pop())
        elif len(held) > BLOCKS_READ_WHOLE:
            whole = held.pop(0)
            skimmed = reader.skim(whole)
            was_ordinary = was_ordinary and _is_ordinary(engine.history.output.losses.position.loss)
            is_ordinary = onsets >= ONSETS_READ_WHOLE or _is_ordinary(_last_loss(skimmed, reader, pattern))
            if was_ordinary and not is_ordinary:
                onsets, skimmed = onsets + 1, whole
            was_ordinary = is_ordinary
            if SKIMMED not in unseen:
                unseen.append(SKIMMED)
            if skimmed:
                yield reader.feed(skimmed)
    yield from map(reader.feed, [*held, b""])
    unseen += reader.doubts()


def _last_loss(data: bytes, reader: Format, pattern: str) -> float | None:
    """As it would be if the file ended with `data`. The reader itself is left as it is."""
    trial = copy.deepcopy(reader)
    lines = [*trial.feed(data[: max(data.rfind(b"\n"), data.rfind(b"\r")) + 1] or data), *trial.feed(b"")]
    readings = map(MetricReader(pattern).read, (line.text for line in reversed(lines)))
    return next((each.loss for each in readings if each and each.loss is not None), None)


def _is_ordinary(loss: float | None) -> bool:
    return loss is None or (math.isfinite(loss) and loss != 0)
