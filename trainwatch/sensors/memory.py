"""The sensor for what the job's processes hold, and for how long the kernel has made them wait."""

from collections.abc import Iterator

from trainwatch.model.records import Record
from trainwatch.sensors import procfs
from trainwatch.sensors.delays import read_delays
from trainwatch.sensors.sensor import Schedule, Sensor
from trainwatch.sensors.usage import UsageReader
from trainwatch.sensors.watched_job import WatchedJob

# The delays are running totals, so reading them rarely loses nothing but time resolution.
READ_DELAYS = Schedule(every_samples=4, first_sample=4)


class MemorySensor(Sensor):
    """Reads the memory, threads and file descriptors of each process, and at every second read the delays."""

    name = "memory"
    schedule = Schedule(every_samples=2, first_sample=2)  # It alternates with the GPU sensor.

    def __init__(self, job: WatchedJob) -> None:
        super().__init__(job)
        self._usage = UsageReader()
        self._sees_processes = procfs.shows_our_processes()

    @property
    def is_active(self) -> bool:
        return self._sees_processes

    def read(self, sample_number: int) -> Iterator[Record]:
        processes, cgroups = self._job.tree.living, self._job.cgroups
        yield self._usage.read(processes, cgroups)
        if READ_DELAYS.includes(sample_number):
            yield read_delays(processes, cgroups)
