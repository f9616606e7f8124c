"""What the scheduler says about the job, without being asked over the network."""

import os
import re
from collections.abc import Mapping

from trainwatch.concurrency import SingleFlightWorker
from trainwatch.sensors import procfs

TAIL_BYTES = 1 << 16

_CANCELLED = re.compile(rb"\*\*\* JOB (\d+) ON \S+ CANCELLED AT [^*\n]{1,100}\*\*\*")


def job_id_in(environment: Mapping[str, str]) -> str | None:
    if job := environment.get("SLURM_JOB_ID"):
        step = environment.get("SLURM_STEP_ID")
        return f"slurm-{job}.{step}" if step else f"slurm-{job}"
    for name, variable in [("pbs", "PBS_JOBID"), ("lsf", "LSB_JOBID"), ("mpi", "PMIX_NAMESPACE")]:
        if job := environment.get(variable):
            return f"{name}-{job}"
    run = environment.get("TORCHELASTIC_RUN_ID", "none")  # which is also its default
    return None if run == "none" else f"torchrun-{run}"


def is_later_task(environment: Mapping[str, str]) -> bool:
    """All tasks print to one log, where one greeting is enough."""
    return any(environment.get(each, "0") != "0" for each in ("SLURM_PROCID", "OMPI_COMM_WORLD_RANK", "LOCAL_RANK"))


class BatchLog:
    """Slurm says why it ends a job only in the batch script's log, which is open on the job's first node."""

    def __init__(self, job: str | None) -> None:
        self._job = job
        self._fd: int | None = None
        self._start = 0
        self._worker = SingleFlightWorker("batch log") if job else None
        if self._worker:
            self._worker.start(self._find)

    def cancellation(self, within_s: float) -> str | None:
        return self._worker.result_of(self._read, within_s) if self._worker else None

    def _find(self) -> None:
        for pid in procfs.numbers_in(""):
            is_script = any(word.endswith("/slurm_script") for word in procfs.command_of(pid)[:2])
            if is_script and procfs.environment_of(pid).get("SLURM_JOB_ID") == self._job:
                if procfs.is_regular_file(f"/proc/{pid}/fd/2"):
                    self._fd = os.open(f"/proc/{pid}/fd/2", os.O_RDONLY)
                    self._start = os.fstat(self._fd).st_size  # a requeued job may append
                return

    def _read(self) -> str | None:
        if self._fd is None:
            return None
        tail = os.pread(self._fd, TAIL_BYTES, max(self._start, os.fstat(self._fd).st_size - TAIL_BYTES))
        found = [each[0] for each in _CANCELLED.finditer(tail) if each[1].decode() == self._job]
        return f"slurmstepd: {found[-1].decode(errors='replace')}" if found else None
