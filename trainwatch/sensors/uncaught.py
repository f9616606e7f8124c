"""The sensor for what the probe says about an exception that has ended a process."""

from collections.abc import Iterator

from msgspec.structs import replace

from trainwatch.model.records import Uncaught
from trainwatch.model.uncaught import FailingLine, UncaughtDetails
from trainwatch.sensors.probe_sensor import ProbeSensor


class UncaughtSensor(ProbeSensor):
    name = "uncaught exceptions"
    topics = ("uncaught",)

    def read(self, sample_number: int) -> Iterator[Uncaught]:
        for pid, details in self._take("uncaught", UncaughtDetails):
            yield Uncaught(pid, replace(details, lines=[self._redacted(line) for line in details.lines]))

    def _redacted(self, line: FailingLine) -> FailingLine:
        """A name may hold a key of the job's dictionary, which may be a secret."""
        clean = self._job.redactor.text
        return replace(line, tensors=[replace(tensor, name=clean(tensor.name)) for tensor in line.tensors])
