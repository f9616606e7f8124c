"""The interface of a periodic sensor. `registry.py` lists the sensors, and `watch/collector.py` runs them."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from typing import ClassVar, NamedTuple

from trainwatch.model.records import ProcessInfo, Record
from trainwatch.sensors.watched_job import WatchedJob

# A healthy read takes milliseconds. A longer wait would only let a stuck read delay the watcher's loop further.
READ_WITHIN_S = 0.5


class Schedule(NamedTuple):
    """Says when a sensor is read. Samples are numbered from 1, and are `sample_interval` apart."""

    every_samples: int = 1
    first_sample: int = 1
    is_awaited: bool = False  # The next sensor starts only after this one, because it depends on its result.
    final_reads: int = 0  # It is read this many more times when the job has ended.
    wait_s: float = READ_WITHIN_S  # This limits every wait for the sensor.

    def includes(self, sample_number: int) -> bool:
        return (sample_number - self.first_sample) % self.every_samples == 0


class Sensor(ABC):
    """Reads one source of facts about the job, and turns them into records. It holds no thresholds."""

    name: ClassVar[str]  # Recordings and `status --format json` contain the name, so it must never change.
    schedule: ClassVar[Schedule] = Schedule()

    def __init__(self, job: WatchedJob) -> None:
        self._job = job
        self._known_processes: Sequence[ProcessInfo] = ()

    @property
    def is_active(self) -> bool:
        """Says whether there is anything to read. An absent source, such as no GPU, is not a failure."""
        return True

    def may_have_news(self) -> bool:
        """Says whether a read is worth waking the sensor's thread for. It must not block. Final reads do not ask."""
        return True

    @abstractmethod
    def read(self, sample_number: int) -> Iterable[Record]:
        """Yields the new records. It runs on the sensor's own thread, so it may block or raise."""

    def read_nonblocking(self) -> Iterable[Record]:
        """Yields the records that must arrive even while `read` is stuck. It runs first, on the watcher's thread."""
        return ()

    def close(self) -> None:
        """Ends any helper process. It must not block."""
        return

    def _have_processes_changed(self) -> bool:
        """Says whether a process has begun, ended or changed since the last call."""
        before, self._known_processes = self._known_processes, self._job.tree.living
        return before is not self._known_processes
