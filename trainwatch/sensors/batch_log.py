"""Reads why Slurm has ended a job, from the batch script's log. It never asks Slurm over the network."""

import os
import re

from trainwatch.concurrency import SingleFlightWorker
from trainwatch.ecosystem import job_ids
from trainwatch.ecosystem.launchers import slurm
from trainwatch.ecosystem.startup_names import SLURM_STEP_DAEMON
from trainwatch.sensors import procfs

TAIL_BYTES = 1 << 16  # The job may print this much after Slurm's message, and the message is still found.

_CANCELLED = re.compile(slurm.CANCEL_MESSAGE)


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
            is_script = any(word.endswith(slurm.BATCH_SCRIPT_SUFFIX) for word in procfs.command_of(pid)[:2])
            if is_script and procfs.environment_of(pid).get(job_ids.SLURM_JOB) == self._job:
                if procfs.is_regular_file(f"/proc/{pid}/fd/2"):
                    self._fd = os.open(f"/proc/{pid}/fd/2", os.O_RDONLY)
                    self._start = os.fstat(self._fd).st_size  # A requeued job may append to an old log.
                return

    def _read(self) -> str | None:
        if self._fd is None:
            return None
        tail = os.pread(self._fd, TAIL_BYTES, max(self._start, os.fstat(self._fd).st_size - TAIL_BYTES))
        messages = [match[0] for match in _CANCELLED.finditer(tail) if match[1].decode() == self._job]
        return f"{SLURM_STEP_DAEMON}: {messages[-1].decode(errors='replace')}" if messages else None
