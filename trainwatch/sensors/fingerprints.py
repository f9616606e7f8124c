"""The sensor for the fingerprints of weights, batches and random generators, which the engine compares."""

from collections.abc import Iterator
from typing import Any

import msgspec

from trainwatch.model.fingerprints import Draws, Fingerprint
from trainwatch.model.records import Fingerprints
from trainwatch.sensors.learning import MAX_NAME_CHARS
from trainwatch.sensors.places import SentPlace
from trainwatch.sensors.probe_sensor import ProbeSensor
from trainwatch.sensors.watched_job import WatchedJob

# Spawned workers send theirs in every epoch, since they cannot know that it has been said. The recording stays small.
MAX_DRAWS = 256


class FingerprintSensor(ProbeSensor):
    name = "fingerprints"
    topics = ("fingerprints",)

    def __init__(self, job: WatchedJob) -> None:
        super().__init__(job)
        self._draws = 0

    def read(self, sample_number: int) -> Iterator[Fingerprints]:
        fingerprints: list[Fingerprint] = []
        for pid, sent in self._take("fingerprints", dict[str, Any]):
            fingerprint = msgspec.convert(self._prepared(pid, sent) | {"pid": pid}, Fingerprint)
            self._draws += isinstance(fingerprint, Draws)
            if self._draws <= MAX_DRAWS or not isinstance(fingerprint, Draws):
                fingerprints.append(fingerprint)
        if fingerprints:
            yield Fingerprints(fingerprints)

    def _prepared(self, pid: int, sent: Any, field: str = "") -> Any:
        """Gives each place its source, and takes the secrets out of each name."""
        match sent:
            case list() if field == "place":
                return self._places.frame(pid, msgspec.convert(sent, SentPlace))
            case list():
                return [self._prepared(pid, each) for each in sent]
            case dict():
                return {name: self._prepared(pid, each, name) for name, each in sent.items()}
            case str():
                return self._job.redactor.text(sent)[:MAX_NAME_CHARS]
        return sent
