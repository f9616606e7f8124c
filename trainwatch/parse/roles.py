"""Decides from a command line what part a process plays in the job."""

import re
from collections.abc import Sequence

from trainwatch.ecosystem import processes
from trainwatch.ecosystem.launchers import ray
from trainwatch.ecosystem.libraries import joblib, jupyter, python
from trainwatch.ecosystem.startup_names import DEPUTY, RELAY, WITNESS
from trainwatch.parse.commands import script

_CLUSTER_SERVICE = re.compile(ray.SERVICE_COMMAND)
_CLUSTER_WORKER = re.compile(ray.WORKER_COMMAND)
# The program and its script are among this many first words of a command line.
_FIRST_WORDS = 4


def is_launcher(command: Sequence[str]) -> bool:
    """Decides whether the process only starts the training processes."""
    return processes.is_launcher(script(command)) or "trainwatch-front" in command


def is_sidecar(command: Sequence[str]) -> bool:
    """Decides whether the process serves the job for the whole run, so that training never waits for it to end."""
    name = script(command)
    is_ours = "trainwatch-analyser" in command or name in (RELAY, WITNESS, DEPUTY)
    is_tracker = python.TRACKER_COMMAND in _inline_code(command)
    return is_ours or is_tracker or processes.is_sidecar(name) or _starts_with(_CLUSTER_SERVICE, command)


def is_pool_worker(command: Sequence[str]) -> bool:
    """Recognizes a worker that was spawned. One that was forked has its parent's command line."""
    return any(python.MULTIPROCESSING_COMMAND in word or word.startswith(joblib.WORKER_MODULES) for word in command[1:])


def is_kernel(command: Sequence[str]) -> bool:
    return script(command) in jupyter.KERNELS


def is_cluster_node(command: Sequence[str]) -> bool:
    return script(command) == ray.NODE_PROGRAM


def is_cluster_worker(command: Sequence[str]) -> bool:
    return _starts_with(_CLUSTER_WORKER, command) and not _starts_with(_CLUSTER_SERVICE, command)


def cluster_worker_title(command: Sequence[str]) -> str | None:
    """Returns a name such as "the Ray worker Learner". A worker's title may be that of an earlier call."""
    if not is_cluster_worker(command):
        return None
    actor_or_task = command[0].partition(ray.TITLE_PREFIX)[2].partition(".")[0]
    return "a Ray worker" if actor_or_task in ray.UNTELLING_TITLES else f"the Ray worker {actor_or_task}"


def is_fork_server(command: Sequence[str]) -> bool:
    return any(python.FORK_SERVER_COMMAND in word for word in command)


def where_trainwatch_belongs(command: Sequence[str]) -> str | None:
    """Returns where to put trainwatch if the command is a client, whose work runs in processes that cannot be seen."""
    return processes.where_trainwatch_belongs(script(command))


def _starts_with(pattern: re.Pattern[str], command: Sequence[str]) -> bool:
    return any(map(pattern.search, command[:_FIRST_WORDS]))


def _inline_code(command: Sequence[str]) -> str:
    """Returns the argument of `-c`, or nothing."""
    return command[command.index("-c") + 1] if "-c" in command[:-1] else ""
