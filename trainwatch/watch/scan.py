"""Feeds finished logs to the engine. A log has no clock, so all its records come at one moment."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field

from trainwatch import __version__
from trainwatch.config.settings import Settings
from trainwatch.engine.engine import Engine
from trainwatch.model import records
from trainwatch.model.effects import Publish
from trainwatch.model.incident import Incident
from trainwatch.parse.lines import LineSplitter
from trainwatch.parse.metrics import MetricReader
from trainwatch.parse.redact import Redactor
from trainwatch.parse.skim import skim
from trainwatch.sensors.logfile import LogFile
from trainwatch.sensors.output import OwnLines

BLOCKS_READ_WHOLE = 2
ONSETS_READ_WHOLE = 4
LINES_PER_RECORD = 200
NOT_IN_A_LOG = (
    "a hang, memory, or a kill that printed nothing: a log that just stops looks like one that is still being written"
)


@dataclass
class Findings:
    step: float | None = None
    epoch: float | None = None
    loss: float | None = None
    incidents: list[Incident] = field(default_factory=list)
    unseen: list[str] = field(default_factory=list)


def scan(logs: Sequence[LogFile], settings: Settings, advance: Callable[[int], object]) -> Findings:
    started = records.Started("scan", 0, [], {}, version=__version__)
    engine, redactor = Engine(started, settings), Redactor()
    incidents: dict[int, Incident] = {}
    unseen = [NOT_IN_A_LOG]

    def feed(record: records.Record) -> None:
        incidents.update((each.number, each.incident) for each in engine.feed(record) if isinstance(each, Publish))

    for log in logs:
        splitter, own = LineSplitter(thins=False), OwnLines()
        for block in _worth_reading(log, engine, advance, unseen):
            lines = [redactor.text(line) for line in splitter.feed(block) if not own.includes(line)]
            for start in range(0, len(lines), LINES_PER_RECORD):
                feed(records.Output(log.name, lines[start : start + LINES_PER_RECORD]))
        if log.was_cut_off:
            unseen.append(f"the end of {log.name}: its gzip stream is cut off or damaged")
    feed(records.Ended())
    last = engine.history.output.losses.position
    if last.loss is None:
        unseen.append("the loss: no training loss was recognised. If one is printed, set output.pattern")
    return Findings(last.step, last.epoch, last.loss, list(incidents.values()), list(dict.fromkeys(unseen)))


def _worth_reading(
    log: LogFile, engine: Engine, advance: Callable[[int], object], unseen: list[str]
) -> Iterator[bytes]:
    """The start and the end whole, and the middle skimmed, but for the block in which the loss goes bad."""
    held: list[bytes] = []
    onsets = 0
    for number, block in enumerate(log.blocks(advance)):
        held.append(block)
        if number < BLOCKS_READ_WHOLE:
            yield held.pop()
        elif len(held) > BLOCKS_READ_WHOLE:
            whole, loss = held.pop(0), engine.history.output.losses.position.loss
            skimmed = skim(whole)
            if onsets < ONSETS_READ_WHOLE and _is_ordinary(loss) and not _is_ordinary(_last_loss(skimmed, engine)):
                onsets, skimmed = onsets + 1, whole
            unseen[1:1] = [] if len(unseen) > 1 else ["short episodes in the middle of a large log, which was skimmed"]
            yield from filter(None, [skimmed])
    yield from held
    yield b""  # a last line with no end


def _last_loss(data: bytes, engine: Engine) -> float | None:
    reader = MetricReader(engine.history.settings.output.pattern)
    readings = map(reader.read, reversed(LineSplitter(thins=False).feed(data)))
    return next((each.loss for each in readings if each and each.loss is not None), None)


def _is_ordinary(loss: float | None) -> bool:
    return loss is None or (math.isfinite(loss) and loss != 0)
