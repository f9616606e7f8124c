"""The sensor for the facts that the probe establishes about a job that cannot learn."""

from collections.abc import Iterator
from typing import Any

import msgspec

from trainwatch.model.learning import LearningFact
from trainwatch.model.records import LearningFacts
from trainwatch.sensors.places import SentPlace
from trainwatch.sensors.probe_sensor import ProbeSensor

MAX_NAME_CHARS = 120


class LearningSensor(ProbeSensor):
    name = "learning"
    topics = ("learning",)

    def read(self, sample_number: int) -> Iterator[LearningFacts]:
        if facts := [self._fact(pid, sent) for pid, sent in self._take("learning", dict[str, Any])]:
            yield LearningFacts(facts)

    def _fact(self, pid: int, sent: dict[str, Any]) -> LearningFact:
        place = sent.pop("place", None)
        fact = msgspec.convert(sent, LearningFact)
        fact.pid = pid
        fact.place = self._places.frame(pid, msgspec.convert(place, SentPlace)) if place else None
        fact.subject, fact.names = self._clean(fact.subject), [self._clean(name) for name in fact.names]
        return fact

    def _clean(self, text: str) -> str:
        return self._job.redactor.text(text)[:MAX_NAME_CHARS]
