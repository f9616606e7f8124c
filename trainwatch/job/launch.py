"""Checks the command, builds the job's environment, and turns this process into the front."""

import marshal
import os
import re
import signal
import sys
from collections.abc import Sequence
from typing import NoReturn

from trainwatch import memfd
from trainwatch.job.signals import HANDLED
from trainwatch.job.spawn import PACKAGE, name_of, python_running
from trainwatch.model.errors import TrainwatchError

# What these ignore, their children ignore too. Python, Node and fish ignore SIGPIPE for themselves alone.
_PASS_ON_IGNORED_SIGNALS = {"sh", "bash", "dash", "zsh", "ksh", "ash", "timeout", "time", "flock", "xargs", "make"}


def check_command(command: Sequence[str]) -> None:
    if not command:
        raise TrainwatchError("no command to run", "Give it after --, as in: trainwatch run -- python train.py")
    program = command[0]
    paths = [program] if "/" in program else [os.path.join(folder, program) for folder in os.get_exec_path()]
    found = [path for path in paths if os.path.isfile(path) or ("/" in program and os.path.exists(path))]
    if any(os.path.isfile(path) and os.access(path, os.X_OK) for path in found):
        return
    if spec := re.match(r"([A-Za-z_]\w*)=", program):
        hint = f"Put it first: {spec[1]}=... trainwatch run -- COMMAND"
        raise TrainwatchError(f"{spec[1]}=... sets a variable, and is not a command", hint, 127)
    if program.endswith(".py"):
        hint = f"Name its interpreter: trainwatch run -- python {program}"
    elif " " in program:
        hint = "Leave out the quotes, or use a shell: trainwatch run -- sh -c '...'"
    elif found:
        hint = f"Give a program, or make it one: chmod +x {found[0]}"
    else:
        hint = "Check its spelling, and that its environment is active"
    if found:
        raise TrainwatchError(f"{program}: not executable", hint, 126)
    raise TrainwatchError(f"{program}: command not found", hint, 127)


def become_front(
    command: Sequence[str], *, probe: bool, relay: bool, restarts: bool, analyser: str, spec: bytes
) -> NoReturn:
    """`analyser` names the module whose main() watches, and `assignment` is handed to it unread."""
    environment = _original_environment()
    plan = {
        "command": [os.fsencode(word) for word in command],
        "environment": environment,
        "probe": probe,
        "relay": relay,
        "restarts": restarts,
        "analyser": python_running(analyser, "analyser", [os.path.dirname(PACKAGE), *sys.path[1:]]),
        "assignment": spec,
        "ignored": _ignored_at_start(),
        # From here on no signal is lost: it stays pending until the job is there to receive it.
        "mask": [int(each) for each in signal.pthread_sigmask(signal.SIG_BLOCK, HANDLED)],
    }
    plan_fd = memfd.create("trainwatch-plan", is_inherited=True)
    os.write(plan_fd, marshal.dumps(plan))
    # A fresh interpreter sheds what the command line imported. Its arguments leave out the job's command,
    # so that `pkill -f train.py` reaches the job once.
    front = python_running("trainwatch.job.front", "front", [os.path.dirname(PACKAGE)])
    os.execve(sys.executable, [*front, str(plan_fd)], environment)


def _ignored_at_start() -> list[int]:
    """Python ignores SIGPIPE and SIGXFSZ before any code of ours runs, so only the parent still shows how they were."""
    ignored = [int(signal.SIGCHLD)] if signal.getsignal(signal.SIGCHLD) == signal.SIG_IGN else []
    parent = os.getppid()
    try:
        with open(f"/proc/{parent}/status", "rb") as status, open(f"/proc/{parent}/cmdline", "rb") as command:
            mask = int(status.read().partition(b"\nSigIgn:")[2].split()[0], 16)
            program = os.fsdecode(command.read().partition(b"\0")[0])
    except (OSError, IndexError):
        return ignored
    # A script that was started by its #! line has the script's name, and the shell's as its first argument.
    is_passed_on = {name_of(parent), os.path.basename(program)} & _PASS_ON_IGNORED_SIGNALS
    # systemd is also the parent of orphans, which it did not start.
    if is_passed_on or os.environ.get("SYSTEMD_EXEC_PID") == str(os.getpid()):
        ignored += [int(each) for each in (signal.SIGPIPE, signal.SIGXFSZ) if mask >> (each - 1) & 1]
    return ignored


def _original_environment() -> dict[bytes, bytes]:
    """In the C locale Python adds LC_CTYPE to its own environment, and the job must not inherit that."""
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
