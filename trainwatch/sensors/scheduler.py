"""Reads what the scheduler says about the job, from the environment and local files, never over the network."""

import os
import re
from collections.abc import Mapping

from trainwatch.concurrency import SingleFlightWorker
from trainwatch.sensors import procfs

TAIL_BYTES = 1 << 16  # The job may print this much after Slurm's message, and the message is still found.

_CANCELLED = re.compile(rb"\*\*\* JOB (\d+) ON \S+ CANCELLED AT [^*\n]{1,100}\*\*\*")


def job_id_in(environment: Mapping[str, str]) -> str | None:
    """Returns an id that all nodes of the job share, if the scheduler or launcher gives one."""
    if job := environment.get("SLURM_JOB_ID"):
        step = environment.get("SLURM_STEP_ID")
        return f"slurm-{job}.{step}" if step else f"slurm-{job}"
    for name, variable in [("pbs", "PBS_JOBID"), ("lsf", "LSB_JOBID"), ("mpi", "PMIX_NAMESPACE")]:
        if job := environment.get(variable):
            return f"{name}-{job}"
    run = environment.get("TORCHELASTIC_RUN_ID", "none")  # "none" is also torchrun's default.
    return None if run == "none" else f"torchrun-{run}"


def is_later_task(environment: Mapping[str, str]) -> bool:
    """Says whether this is a task other than the first. All tasks print to one log, so only the first greets."""
    return any(
        environment.get(variable, "0") != "0" for variable in ("SLURM_PROCID", "OMPI_COMM_WORLD_RANK", "LOCAL_RANK")
    )


class BatchLog:
    """The batch script's log, the only place where Slurm says why it ends a job. It is open on the first node."""

    def __init__(self, job: str | None) -> None:
        self._job = job
        self._fd: int | None = None
        self._start = 0
        self._worker = SingleFlightWorker("batch log") if job else None
        if self._worker:
            self._worker.start(self._find)

    def cancellation(self, within_s: float) -> str | None:
        """Returns Slurm's message that it has cancelled this job, if there is one."""
        return self._worker.result_of(self._read, within_s) if self._worker else None

    def _find(self) -> None:
        for pid in procfs.numbers_in(""):
            is_script = any(word.endswith("/slurm_script") for word in procfs.command_of(pid)[:2])
            if is_script and procfs.environment_of(pid).get("SLURM_JOB_ID") == self._job:
                if procfs.is_regular_file(f"/proc/{pid}/fd/2"):
                    self._fd = os.open(f"/proc/{pid}/fd/2", os.O_RDONLY)
                    self._start = os.fstat(self._fd).st_size  # A requeued job may append to an old log.
                return

    def _read(self) -> str | None:
        if self._fd is None:
            return None
        tail = os.pread(self._fd, TAIL_BYTES, max(self._start, os.fstat(self._fd).st_size - TAIL_BYTES))
        messages = [match[0] for match in _CANCELLED.finditer(tail) if match[1].decode() == self._job]
        return f"slurmstepd: {messages[-1].decode(errors='replace')}" if messages else None
