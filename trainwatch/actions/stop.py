"""Ends the job and every process that it has started."""

import contextlib
import os
import signal
import time
from collections.abc import Callable, Sequence

from trainwatch.model import words
from trainwatch.model.records import ProcessInfo

KILL_TAKES_S = 5.0
_CHECK_EVERY_S = 0.1


def stop_job(living: Callable[[], Sequence[ProcessInfo]], grace_s: float) -> str:
    """`living` reads the job's processes afresh. Returns what happened, in words.

    TERM goes to the top of the tree first. A launcher passes it on, and a second one could abort a checkpoint.
    """
    began = time.monotonic()
    asked: set[tuple[int, int]] = set()
    killed: set[int] = set()
    while processes := living():
        elapsed_s = time.monotonic() - began
        if elapsed_s > grace_s + KILL_TAKES_S:
            left = ", ".join(str(each.pid) for each in processes)
            return f"These processes outlived KILL, being stuck in the kernel or another user's: {left}."
        pids = {each.pid for each in processes}
        outputs = {_target(pid, fd) for pid in pids for fd in (1, 2)}
        for process in processes:
            # A tee must outlive the process that prints to it, or that one's checkpoint ends in a broken pipe.
            source = _target(process.pid, 0)
            if not process.python and source.startswith("pipe:") and source in outputs and elapsed_s < grace_s:
                continue
            if (process.pid, process.start_ticks) not in asked:
                if process.parent not in pids or elapsed_s >= grace_s / 2:
                    asked.add((process.pid, process.start_ticks))
                    _send(process.pid, signal.SIGTERM)
                    _wake_if_stopped(process.pid)
            elif elapsed_s >= grace_s:
                killed.add(process.pid)
                _send(process.pid, signal.SIGKILL)
            if elapsed_s >= grace_s + KILL_TAKES_S / 2:  # it forks faster than it is asked
                _send(process.pid, signal.SIGKILL)
        time.sleep(_CHECK_EVERY_S)
    if killed:
        return (
            f"TERM did not end {len(killed)} of its processes in {words.duration(grace_s)}, so KILL did. None is left."
        )
    return "All of its processes ended on TERM."


def _target(pid: int, fd: int) -> str:
    try:
        return os.readlink(f"/proc/{pid}/fd/{fd}")
    except OSError:
        return ""


def _wake_if_stopped(pid: int) -> None:
    with contextlib.suppress(OSError), open(f"/proc/{pid}/stat", "rb") as stat:
        if stat.read().rpartition(b") ")[2].startswith(b"T"):
            _send(pid, signal.SIGCONT)


def _send(pid: int, number: int) -> None:
    with contextlib.suppress(ProcessLookupError, PermissionError):
        os.kill(pid, number)
