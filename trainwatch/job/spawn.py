"""Starts the job and trainwatch's own helper processes."""

import ctypes
import errno
import os
import signal
import sys

from trainwatch import stderr
from trainwatch.job.statuses import NOT_EXECUTABLE, NOT_FOUND

PACKAGE = os.path.dirname(os.path.dirname(os.path.abspath(__file__)))

# The values are from <linux/prctl.h>.
_PR_SET_CHILD_SUBREAPER = 36
_PR_SET_PTRACER = 0x59616D61

PROCESS_NAME = "trainwatch"  # `ps` finds the watchers by this name.


def python_running(module: str, label: str, path: list[str]) -> list[str]:
    """Returns the command that runs a module's main().

    That Python is isolated, so nothing in the job's folder or PYTHONPATH can stand in for a module of ours.
    """
    code = f"import sys; sys.path += {path!r}; from {module} import main; main()"
    return [sys.executable, "-I", "-S", "-c", code, f"trainwatch-{label}"]


def name_this_process(name: str = PROCESS_NAME) -> None:
    """Sets the process's name, which keeps `killall python` from reaching trainwatch as well as the job."""
    try:
        with open("/proc/self/comm", "w") as comm:
            comm.write(name)
    except OSError:
        pass


def name_of(pid: int) -> str:
    """Returns the process's name without whitespace, or an empty string if it has gone."""
    try:
        with open(f"/proc/{pid}/comm", errors="replace") as comm:
            return "".join(comm.read().split())
    except OSError:
        return ""


def adopt_orphans() -> None:
    """Makes this process the parent of the job's orphans, so that they can still be found and stopped."""
    _prctl(_PR_SET_CHILD_SUBREAPER, 1)


def children_so_far() -> list[str]:
    """Returns the pids of children that are not the job's.

    A shell that execs trainwatch leaves it its children, such as the tee of `> >(tee log)`.
    """
    try:
        with open(f"/proc/self/task/{os.getpid()}/children") as children:
            return children.read().split()
    except OSError:
        return []


def say(text: str) -> None:
    """Prints one line of trainwatch's own on stderr. It never raises."""
    try:
        stderr.write(f"trainwatch: {text}\n".encode(errors="replace"))
    except OSError:
        pass


def say_cannot_start(error: OSError) -> None:
    say(f"error: cannot start the job: {error.strerror}. Check the limits that `ulimit -a` shows")


def start_job(
    command: list[bytes],
    environment: dict[bytes, bytes],
    outputs: dict[int, int],
    mask: list[int],
    ignored: list[int],
    terminal: int | None,
) -> int:
    """Starts the job and returns its pid.

    `outputs` maps stdout and stderr to what replaces them. The job starts with the signals in `mask` blocked, and with
    those in `ignored` ignored. With a `terminal`, it leads its own process group.
    """
    front = os.getpid()
    if pid := os.fork():
        if terminal is not None:
            try:
                os.setpgid(pid, pid)  # Both sides do it, as in a shell, since either may run first.
            except OSError:
                pass
        return pid
    status = NOT_EXECUTABLE
    try:
        if terminal is not None:
            os.setpgid(0, 0)
            pass_terminal(terminal, holder=front, to=os.getpid())
        for standard, ours in outputs.items():
            os.dup2(ours, standard)
        _prctl(_PR_SET_PTRACER, front)  # Under Yama, this lets front's descendants read the job's stacks.
        _restore_signals(mask, ignored)
        _execute(command, environment)
    except OSError as error:
        status = NOT_FOUND if error.errno == errno.ENOENT else NOT_EXECUTABLE
        say(f"error: cannot run {os.fsdecode(command[0])}: {error.strerror}. Check the file and its #! line")
    finally:
        os._exit(status)


def _restore_signals(mask: list[int], ignored: list[int]) -> None:
    """Undoes what Python and front have changed, so that the job starts with the signal state that it has bare."""
    for number in (signal.SIGPIPE, signal.SIGXFSZ, signal.SIGCHLD):
        signal.signal(number, signal.SIG_IGN if number in ignored else signal.SIG_DFL)
    if signal.getsignal(signal.SIGINT) != signal.SIG_IGN:
        signal.signal(signal.SIGINT, signal.SIG_DFL)
    signal.pthread_sigmask(signal.SIG_SETMASK, mask)


def _execute(command: list[bytes], environment: dict[bytes, bytes]) -> None:
    """Replaces this process by the command. A script with no #! line is given to sh, as a shell would do."""
    try:
        os.execvpe(command[0], command, environment)
    except OSError as error:
        if error.errno != errno.ENOEXEC:
            raise
        os.execve("/bin/sh", [b"sh", b"-c", b'"$0" "$@"', *command], environment)


def pass_terminal(terminal: int, holder: int, to: int) -> bool:
    """Makes the group `to` the terminal's foreground, if the group `holder` is. Returns whether it did."""
    try:
        if os.tcgetpgrp(terminal) != holder:
            return False
        os.tcsetpgrp(terminal, to)
    except OSError:  # The terminal has hung up, or the group has ended.
        return False
    return True


def _prctl(option: int, value: int) -> None:
    ctypes.CDLL(None).prctl(option, *(ctypes.c_ulong(argument) for argument in (value, 0, 0, 0)))
