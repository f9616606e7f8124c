"""The sensor for what can run out: disk space, file descriptors and the memory limit.

It reads them as the job sees them, which in a container differs from what the watcher sees.
"""

import math
import re
from collections.abc import Iterator, Sequence

from trainwatch.model.records import ProcessInfo, Resources
from trainwatch.sensors import procfs
from trainwatch.sensors.cgroups import Cgroups
from trainwatch.sensors.sensor import READ_WITHIN_S, Schedule, Sensor
from trainwatch.sensors.watched_job import WatchedJob

# These trade the cost of a read in a job with hundreds of processes against how soon a change is noticed.
COUNT_OTHERS_EVERY_READS = 4
OTHER_PROCESSES_COUNTED = 7
SEARCH_EVERY_READS = 8
SEARCHES_TO_COVER_ALL_PROCESSES = 16
FIND_CGROUPS_EVERY_READS = 16

_OOM_KILLS = re.compile(rb"^oom_kill (\d+)", re.MULTILINE)


class ResourceSensor(Sensor):
    """Reads free space, open files and out-of-memory kills. It also keeps the job's cgroups and folders up to date."""

    name = "resource"
    # The final read gets more time, because it shows whether a full disk or an out-of-memory kill ended the job.
    schedule = Schedule(final_reads=1, wait_s=2 * READ_WITHIN_S)

    def __init__(self, job: WatchedJob) -> None:
        super().__init__(job)
        self._cgroup_counts_kills = False
        self._reads = 0

    def read(self, sample_number: int) -> Iterator[Resources]:
        processes = self._job.tree.living
        pythons = [process for process in processes if process.python] or processes
        if pythons:
            self._update_job(pythons)
        self._reads += 1
        resources = Resources(spaces=self._job.folders.spaces(self._job.redactor.text))
        resources.open_files, resources.open_files_limit = self._open_files_nearest_limit(pythons)
        cgroups = self._job.cgroups
        if cgroups:
            resources.memory_limit_bytes = cgroups.memory_limit_bytes
        if cgroups and self._cgroup_counts_kills:
            resources.oom_kills = cgroups.oom_kills()
            resources.oom_kills_are_ours = True
        elif kills := _OOM_KILLS.search(procfs.read("vmstat")):
            resources.oom_kills = int(kills[1])
        yield resources

    def _update_job(self, pythons: Sequence[ProcessInfo]) -> None:
        main = pythons[0]
        is_new = main.pid != self._job.folders.pid
        if is_new or self._reads % FIND_CGROUPS_EVERY_READS == 0:
            self._find_cgroups(main.pid)
        if is_new or self._reads % SEARCH_EVERY_READS == 0:
            count = math.ceil(len(pythons) / SEARCHES_TO_COVER_ALL_PROCESSES)
            self._job.folders.search(main, _round_robin(pythons, self._reads // SEARCH_EVERY_READS, count))

    def _find_cgroups(self, pid: int) -> None:
        cgroups = Cgroups(pid)
        if cgroups.memory or self._job.cgroups is None:  # A process that has just ended has no cgroup.
            self._cgroup_counts_kills = cgroups.oom_kills() is not None
            self._job.cgroups = cgroups

    def _open_files_nearest_limit(self, pythons: Sequence[ProcessInfo]) -> tuple[int, int] | tuple[None, None]:
        """Returns the open files and their limit, for the counted process that is nearest to that limit."""
        counted = list(pythons[:1])
        if self._reads % COUNT_OTHERS_EVERY_READS == 0:
            counted += _round_robin(pythons[1:], self._reads // COUNT_OTHERS_EVERY_READS, OTHER_PROCESSES_COUNTED)
        known = []
        for process in counted:
            count, limit = procfs.count_descriptors(process.pid), procfs.limit(process.pid, b"open files")
            if count and limit:
                known.append((count, limit))
        return max(known, key=lambda pair: pair[0] / pair[1]) if known else (None, None)


def _round_robin(processes: Sequence[ProcessInfo], turn: int, count: int) -> list[ProcessInfo]:
    """Returns the `count` processes whose turn it is."""
    return [processes[(turn * count + offset) % len(processes)] for offset in range(min(count, len(processes)))]
