"""The base of the sensors that only turn the probe's messages into records."""

from typing import ClassVar

from trainwatch.sensors.messages import Content
from trainwatch.sensors.places import Places
from trainwatch.sensors.sensor import Schedule, Sensor
from trainwatch.sensors.watched_job import WatchedJob


class ProbeSensor(Sensor):
    """Is read only when a message on one of its topics has come."""

    topics: ClassVar[tuple[str, ...]]
    schedule = Schedule(final_reads=1)

    def __init__(self, job: WatchedJob) -> None:
        super().__init__(job)
        self._places = Places(job)

    def may_have_news(self) -> bool:
        return self._job.messages is not None and self._job.messages.has_any(self.topics)

    def _take(self, topic: str, content_type: type[Content]) -> list[tuple[int, Content]]:
        """Returns the topic's new messages with the pids of their senders. Without the probe there are none."""
        return self._job.messages.take(topic, content_type) if self._job.messages else []
