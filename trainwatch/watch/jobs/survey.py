"""Takes stock of the user's jobs on this machine."""

import time
from functools import cached_property

from trainwatch.ecosystem.startup_names import DEPUTY, RELAY, WITNESS
from trainwatch.job.spawn import PROCESS_NAME
from trainwatch.sensors import procfs
from trainwatch.sensors.process_table import ProcessTable
from trainwatch.watch.jobs.job import Job
from trainwatch.watch.jobs.unwatched import unwatched_jobs
from trainwatch.watch.jobs.watched import starting_watchers, watched_jobs

POLL_EVERY_S = 0.1
OWN_NAMES = (PROCESS_NAME, RELAY, WITNESS, DEPUTY)


class Survey:
    """Holds the jobs of one moment. The unwatched ones are looked for only when they are needed."""

    def __init__(self) -> None:
        self.table = ProcessTable()
        self.watched = watched_jobs(self.table)

    @classmethod
    def once_started(cls, within_s: float) -> "Survey":
        """Waits for the watchers that are just starting. Otherwise a job's earlier run would be taken for it."""
        deadline = time.monotonic() + within_s
        survey = cls()
        starting = set(starting_watchers(survey.table, survey.watched))
        while starting and time.monotonic() < deadline:
            time.sleep(POLL_EVERY_S)
            survey = cls()
            starting.intersection_update(starting_watchers(survey.table, survey.watched))
        return survey

    @cached_property
    def unwatched(self) -> list[Job]:
        return unwatched_jobs(self.table, {root for job in self.watched for root in job.roots})

    @property
    def jobs(self) -> list[Job]:
        return [*self.watched, *self.unwatched]

    def job_of(self, pid: int) -> Job | None:
        """Returns the job that a process or thread belongs to, or that it watches."""
        pid = procfs.number(procfs.read(f"{pid}/status"), b"Tgid") or pid
        line = [pid, *self.table.ancestors(pid)]
        return _nearest(line, self.watched) or _nearest(line, self.unwatched)

    def job_served_by(self, pid: int) -> Job | None:
        """Returns the job for which a process of trainwatch's works, or None if the process is not trainwatch's."""
        if pid not in self.table.stats or self.table.stats[pid].name not in OWN_NAMES:
            return None
        # If the watcher has died, front is left above an unwatched job.
        return self.job_of(pid) or next(iter(self.jobs_below(pid)), None)

    def jobs_below(self, pid: int) -> list[Job]:
        """Returns the jobs that a process has started, such as a shell script."""
        return [job for job in self.jobs if any(pid in self.table.ancestors(root) for root in job.roots)]


def _nearest(line: list[int], jobs: list[Job]) -> Job | None:
    return next((job for pid in line for job in jobs if pid in job.roots), None)
