"""The sensor for what the probe says of losses that are not finite, and of where the first such value came from."""

from collections.abc import Iterator
from typing import Any

import msgspec
from msgspec.structs import replace

from trainwatch.model.nans import NanOrigin
from trainwatch.model.records import BadLosses, FirstNan, Record, SensorState
from trainwatch.sensors.places import SentPlace
from trainwatch.sensors.probe_sensor import ProbeSensor


class NanSensor(ProbeSensor):
    name = "first NaN"
    topics = ("nans", "check_failures")

    def read(self, sample_number: int) -> Iterator[Record]:
        # The two share a topic, which keeps their order. A recovery must not take back an origin that came after it.
        for pid, sent in self._take("nans", dict[str, Any]):
            yield BadLosses(pid, **sent) if "bad_in_a_row" in sent else FirstNan(pid, self._origin(pid, sent))
        for _, failure in self._take("check_failures", str)[-1:]:
            yield SensorState("tensor checks", f"one failed with {failure}, and is off")

    def _origin(self, pid: int, sent: dict[str, Any]) -> NanOrigin:
        """A key of the batch, or of a ModuleDict, is the job's text and may be a secret."""
        place = msgspec.convert(sent.pop("place", None), SentPlace | None)
        origin, clean = msgspec.convert(sent, NanOrigin), self._job.redactor.text
        return replace(
            origin,
            place=self._places.frame(pid, place) if place else None,
            field=clean(origin.field),
            weights=[clean(name) for name in origin.weights],
        )
