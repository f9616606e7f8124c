"""Ends the job and every process that it has started."""

import contextlib
import os
import signal
import time
from collections.abc import Callable, Sequence

from trainwatch.model import words
from trainwatch.model.records import ProcessInfo

KILL_TAKES_S = 5.0  # A process that outlives SIGKILL for this long is reported, and no longer waited for.
_CHECK_EVERY_S = 0.1


def stop_job(living: Callable[[], Sequence[ProcessInfo]], grace_s: float) -> str:
    """Ends the job, and returns a sentence on how that went. `living` reads the job's processes afresh.

    SIGTERM goes to the top of the tree first. A launcher passes it on, and a second one could abort a checkpoint.
    After half of the grace period the other processes get it too, and after all of it they get SIGKILL.
    """
    began = time.monotonic()
    terminated: set[tuple[int, int]] = set()
    killed: set[int] = set()
    while processes := living():
        elapsed_s = time.monotonic() - began
        if elapsed_s > grace_s + KILL_TAKES_S:
            survivors = ", ".join(str(process.pid) for process in processes)
            return f"SIGKILL did not end these processes: {survivors}. They are stuck in the kernel, or another user's."
        _signal_processes(processes, elapsed_s, grace_s, terminated, killed)
        time.sleep(_CHECK_EVERY_S)
    if killed:
        return (
            f"SIGTERM did not end {len(killed)} of the job's processes within {words.duration(grace_s)}, "
            "so trainwatch sent SIGKILL. No process is left."
        )
    return "All of the job's processes ended after SIGTERM."


def _signal_processes(
    processes: Sequence[ProcessInfo],
    elapsed_s: float,
    grace_s: float,
    terminated: set[tuple[int, int]],
    killed: set[int],
) -> None:
    """Sends each process the signal that is due, and adds it to `terminated` or `killed`."""
    pids = {process.pid for process in processes}
    outputs = {_target(pid, fd) for pid in pids for fd in (1, 2)}
    is_grace_over = elapsed_s >= grace_s
    for process in processes:
        # A tee must outlive the process that prints to it, or that one's checkpoint ends in a broken pipe.
        if _reads_output_of_job(process, outputs) and not is_grace_over:
            continue
        identity = (process.pid, process.start_ticks)
        if identity not in terminated:
            is_top_of_tree = process.parent not in pids
            if is_top_of_tree or elapsed_s >= grace_s / 2:
                terminated.add(identity)
                _send(process.pid, signal.SIGTERM)
                _wake_if_stopped(process.pid)
        elif is_grace_over:
            killed.add(process.pid)
            _send(process.pid, signal.SIGKILL)
        if elapsed_s >= grace_s + KILL_TAKES_S / 2:  # The job forks too fast for each process to get SIGTERM first.
            _send(process.pid, signal.SIGKILL)


def _reads_output_of_job(process: ProcessInfo, outputs: set[str]) -> bool:
    """Decides whether the process is a program such as tee, whose stdin is a pipe that the job prints to."""
    stdin = _target(process.pid, 0)
    return not process.python and stdin.startswith("pipe:") and stdin in outputs


def _target(pid: int, fd: int) -> str:
    """Returns what the process's descriptor leads to, or an empty string if that cannot be read."""
    try:
        return os.readlink(f"/proc/{pid}/fd/{fd}")
    except OSError:
        return ""


def _wake_if_stopped(pid: int) -> None:
    """Continues a stopped process, which would otherwise never handle SIGTERM."""
    with contextlib.suppress(OSError), open(f"/proc/{pid}/stat", "rb") as stat:
        if stat.read().rpartition(b") ")[2].startswith(b"T"):
            _send(pid, signal.SIGCONT)


def _send(pid: int, number: int) -> None:
    with contextlib.suppress(ProcessLookupError, PermissionError):
        os.kill(pid, number)
