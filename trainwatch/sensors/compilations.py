"""The sensor for what torch.compile, jax.jit and tf.function compile, which the probe reports."""

import re
from collections import defaultdict
from collections.abc import Iterator

from msgspec import Struct
from msgspec.structs import replace

from trainwatch.model.compilations import ArgumentChange, Compilation
from trainwatch.model.records import Compilations
from trainwatch.parse.guards import change_in
from trainwatch.parse.redact import HIDDEN, is_secret_name
from trainwatch.sensors.places import SentPlace
from trainwatch.sensors.probe_sensor import ProbeSensor

FUNCTIONS_KEPT = 8  # A record has the functions that took the longest. A start-up compiles hundreds of small ones.
MAX_TEXT_CHARS = 80

_WORD = re.compile(r"\w+")


class _Sent(Struct):
    """Is what probe/trainwatch_compiles.py sends."""

    compiler: str
    name: str
    seconds: float
    count: int
    total: int
    call: SentPlace | None = None
    definition: SentPlace | None = None
    changes: list[tuple[str, str, str, str]] = []
    guards: list[str] = []
    is_new: bool = False
    limit: int | None = None


class CompilationSensor(ProbeSensor):
    name = "compilations"
    topics = ("compilations",)

    def read(self, sample_number: int) -> Iterator[Compilations]:
        by_pid: dict[int, dict[object, Compilation]] = defaultdict(dict)
        for pid, message in self._take("compilations", list[_Sent]):
            for sent in message:
                new = self._compilation(pid, sent)
                old = by_pid[pid].get(new.function)
                by_pid[pid][new.function] = _joined(old, new) if old else new
        for pid, by_function in by_pid.items():
            yield Compilations(pid, sorted(by_function.values(), key=lambda each: -each.seconds)[:FUNCTIONS_KEPT])

    def _compilation(self, pid: int, sent: _Sent) -> Compilation:
        changes = [ArgumentChange(*change) for change in sent.changes] or filter(None, [change_in(sent.guards)])
        return Compilation(
            sent.compiler,
            self._clean(sent.name),
            round(sent.seconds, 4),
            sent.count,
            sent.total,
            sent.call and self._places.frame(pid, sent.call),
            sent.definition and self._places.frame(pid, sent.definition),
            tuple(map(self._redacted, changes)),
            sent.is_new,
            sent.limit,
        )

    def _redacted(self, change: ArgumentChange) -> ArgumentChange:
        values = [self._clean(change.before), self._clean(change.after)]
        if change.aspect == "value" and any(map(is_secret_name, _WORD.findall(change.name))):
            values = [HIDDEN, HIDDEN]
        return ArgumentChange(self._clean(change.name), change.aspect, *values)

    def _clean(self, text: str) -> str:
        return self._job.redactor.text(text)[:MAX_TEXT_CHARS]


def _joined(old: Compilation, new: Compilation) -> Compilation:
    """Of the operations in one line, the one that is named has an operand that changes."""
    return replace(
        new,
        name=old.name if old.changes and not new.changes else new.name,
        seconds=round(old.seconds + new.seconds, 4),
        count=old.count + new.count,
        total=max(old.total, new.total),
        changes=new.changes or old.changes,
    )
