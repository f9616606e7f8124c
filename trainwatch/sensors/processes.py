"""The sensor for the job's processes, their ranks and their optimizer steps."""

from collections.abc import Iterator

from msgspec.structs import replace

from trainwatch.model.records import Record, Sample
from trainwatch.sensors import procfs
from trainwatch.sensors.sensor import Schedule, Sensor
from trainwatch.sensors.watched_job import WatchedJob

_STOPPED_BY_TRACER, _RUNNING = "t", "R"  # These are process states in /proc/PID/stat.


class ProcessSensor(Sensor):
    """Updates the process tree, which every other sensor reads."""

    name = "process"
    schedule = Schedule(is_awaited=True)

    def __init__(self, job: WatchedJob) -> None:
        super().__init__(job)
        self._sees_processes = procfs.shows_our_processes()

    def read(self, sample_number: int) -> Iterator[Record]:
        if not self._sees_processes:
            raise OSError("/proc belongs to another PID namespace. Mount a new one, as unshare --mount-proc does")
        job = self._job
        yield self._sample()
        if job.ranks and (new_ranks := job.ranks.read(job.tree.living)):
            yield new_ranks
        if steps := job.read_steps():
            yield steps

    def _sample(self) -> Sample:
        """Samples the tree. A process that our own py-spy has paused counts as running, not as held by a debugger."""
        was_pausing = self._job.dumper.is_pausing
        sample = self._job.tree.sample()
        if was_pausing or self._job.dumper.is_pausing:
            sample.processes = [
                replace(usage, state=_RUNNING) if usage.state == _STOPPED_BY_TRACER else usage
                for usage in sample.processes
            ]
        return sample
