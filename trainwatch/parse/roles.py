"""Decides from a command line what part a process plays in the job."""

from collections.abc import Sequence

from trainwatch.ecosystem import processes
from trainwatch.ecosystem.libraries import python
from trainwatch.parse.commands import script

_OUR_SCRIPTS = ("relay.py", "witness.py", "deputy.py")


def is_launcher(command: Sequence[str]) -> bool:
    """Decides whether the process only starts the training processes."""
    return processes.is_launcher(script(command)) or "trainwatch-front" in command


def is_sidecar(command: Sequence[str]) -> bool:
    """Decides whether the process serves the job for the whole run, so that training never waits for it to end."""
    name = script(command)
    is_ours = "trainwatch-analyser" in command or ("-I" in command and name in _OUR_SCRIPTS)
    return is_ours or processes.is_sidecar(name) or python.TRACKER_COMMAND in _inline_code(command)


def is_fork_server(command: Sequence[str]) -> bool:
    return any(python.FORK_SERVER_COMMAND in word for word in command)


def where_trainwatch_belongs(command: Sequence[str]) -> str | None:
    """Returns where to put trainwatch if the command is a client, whose work runs in processes that cannot be seen."""
    return processes.where_trainwatch_belongs(script(command))


def _inline_code(command: Sequence[str]) -> str:
    """Returns the argument of `-c`, or nothing."""
    return command[command.index("-c") + 1] if "-c" in command[:-1] else ""
