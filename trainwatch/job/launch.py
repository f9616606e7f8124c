"""Notes the environment and the signal state that the job is to start with, and turns this process into front."""

import marshal
import os
import signal
import sys

from trainwatch import memfd
from trainwatch.job.spawn import PACKAGE, name_of, python_running

# What these ignore, their children ignore too. Python, Node and fish ignore SIGPIPE for themselves alone.
_PASS_ON_IGNORED_SIGNALS = {"sh", "bash", "dash", "zsh", "ksh", "ash", "timeout", "time", "flock", "xargs", "make"}


def become_front(planner: int, from_planner: int, ignores_children: bool) -> None:
    """Replaces this process by front, which reads the rest of its plan from the planner's pipe."""
    environment = _original_environment()
    plan = {
        "planner": (planner, from_planner),
        "environment": environment,
        "analyser": python_running("trainwatch.watch.analyser", "analyser", [os.path.dirname(PACKAGE), *sys.path[1:]]),
        "ignored": _ignored_at_start() + ([int(signal.SIGCHLD)] if ignores_children else []),
        # Ctrl-C would end a Python that is still starting with a traceback.
        "mask": [int(number) for number in signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])],
    }
    os.set_inheritable(from_planner, True)
    plan_fd = memfd.create("trainwatch-plan", is_inherited=True)
    os.write(plan_fd, marshal.dumps(plan))
    # A fresh interpreter sheds what the installed script imported. Its arguments leave out the job's command,
    # so that `pkill -f train.py` reaches the job once.
    front = python_running("trainwatch.job.front", "front", [os.path.dirname(PACKAGE)])
    os.execve(sys.executable, [*front, str(plan_fd)], environment)


def _ignored_at_start() -> list[int]:
    """Returns which of SIGPIPE and SIGXFSZ the bare job would have started with ignored.

    Python ignores both before any code of ours runs, so only the parent still shows how they were.
    """
    parent = os.getppid()
    try:
        with open(f"/proc/{parent}/status", "rb") as status, open(f"/proc/{parent}/cmdline", "rb") as command:
            mask = int(status.read().partition(b"\nSigIgn:")[2].split()[0], 16)
            program = os.fsdecode(command.read().partition(b"\0")[0])
    except (OSError, IndexError):
        return []
    # A script that was started by its #! line has the script's name, and the shell's as its first argument.
    is_passed_on = {name_of(parent), os.path.basename(program)} & _PASS_ON_IGNORED_SIGNALS
    # systemd is also the parent of orphans, which it did not start.
    if is_passed_on or os.environ.get("SYSTEMD_EXEC_PID") == str(os.getpid()):
        return [int(number) for number in (signal.SIGPIPE, signal.SIGXFSZ) if mask & (1 << (number - 1))]
    return []


def _original_environment() -> dict[bytes, bytes]:
    """Returns the environment without the LC_CTYPE that Python adds in the C locale, which the job must not get."""
    environment = dict(os.environb)
    try:
        with open("/proc/self/environ", "rb") as file:
            original = [entry for entry in file.read().split(b"\0") if entry.startswith(b"LC_CTYPE=")]
    except OSError:
        return environment
    environment.pop(b"LC_CTYPE", None)
    if original:
        environment[b"LC_CTYPE"] = original[0].partition(b"=")[2]
    return {name: value for name, value in environment.items() if name}
