"""Finds the training jobs that nobody watches, by what their processes have mapped.

A trainer is a Python that has loaded a training library or has a CUDA context, or a compiled program that has both.
Its job reaches up through the parents that it works for, and down to all that they have started. A shell, a notebook
server or a script that has loaded no such library only starts jobs, and so each trainer below it is a job of its own.
"""

import os
import re
from collections.abc import Collection, Iterable
from typing import NamedTuple

from trainwatch.ecosystem import training_jobs
from trainwatch.ecosystem.gpus import nvidia
from trainwatch.ecosystem.launchers import ray
from trainwatch.ecosystem.libraries.jupyter import KERNELS
from trainwatch.ecosystem.processes import is_loader_worker
from trainwatch.ecosystem.startup_names import SHELLS
from trainwatch.parse.commands import program, script
from trainwatch.parse.redact import redactor_for
from trainwatch.parse.scripts import scripts_in
from trainwatch.sensors import procfs
from trainwatch.sensors.blocking_reads import read_each
from trainwatch.sensors.process_table import STUCK_AFTER_S, ProcessTable
from trainwatch.sensors.tree import recorded_command
from trainwatch.watch.jobs.job import Job
from trainwatch.watch.jobs.watched import has_analyser

# No training library fits into a smaller address space, and CUDA reserves far more. A bare Python takes 15 MB.
MIN_PYTHON_BYTES = 100 * 10**6
MIN_COMPILED_BYTES = 2 * 10**9
MEMBERS_NAMED = 16  # This bounds how many command lines of one job are read.

_WORKER = re.compile(r"from multiprocessing\.|loky\.backend\.popen")
_RAY_SERVICE = re.compile(ray.SERVICE_COMMAND)


class _Trainer(NamedTuple):
    library: str | None
    has_cuda: bool


def unwatched_jobs(table: ProcessTable, watched: Collection[int]) -> list[Job]:
    """Returns the jobs outside the families of the `watched` processes."""
    taken = {*table.family(watched), os.getpid()}
    candidates = [pid for pid in table.stats if pid not in taken and _may_train(pid, table)]
    roots: dict[int, _Trainer] = {}
    # A job's many workers are not examined once a process above them has been found to train.
    while candidates:
        known = set(candidates)
        topmost = [pid for pid in candidates if known.isdisjoint(table.ancestors(pid))]
        for pid, trainer in _trainers_among(topmost, table).items():
            root = _root_of(pid, table)
            if not (_is_tool(root, table) or is_loader_worker(table.stats[root].name)):
                roots.setdefault(root, trainer)
        # A notebook's cell may start a job of its own, with `!python train.py`.
        taken.update(topmost, table.family(root for root in roots if not _is_kernel(root, table)))
        candidates = [pid for pid in candidates if pid not in taken]
    others = {*watched, *roots}
    jobs = [_job(root, table.family([root], others), table, trainer) for root, trainer in roots.items()]
    return _with_ranks_joined(jobs, table)


def jobs_running(name: str, table: ProcessTable) -> list[Job]:
    """Returns the Pythons that run a script of that name, whatever they have loaded."""
    pythons = [pid for pid in table.stats if pid != os.getpid() and _is_python(pid)]
    named = [pid for pid, command in table.commands(pythons).items() if script(command) == name]
    roots = dict.fromkeys(_root_of(pid, table) for pid in named)
    return [job_at(root, table) for root in roots if not _is_tool(root, table)]


def job_at(pid: int, table: ProcessTable) -> Job:
    """Returns the process and all below it as a job."""
    return _job(pid, table.family([pid]), table, _Trainer(None, has_cuda=False))


def _is_python(pid: int) -> bool:
    return program([procfs.link(f"{pid}/exe")]).startswith(("python", "pypy"))


def _may_train(pid: int, table: ProcessTable) -> bool:
    """Decides by what can be read without the process's memory lock."""
    size_bytes = int(procfs.read_line(f"{pid}/statm").partition(b" ")[0] or 0) * procfs.PAGE_BYTES
    return size_bytes >= MIN_COMPILED_BYTES or (size_bytes >= MIN_PYTHON_BYTES and _is_python(pid))


def _trainers_among(pids: list[int], table: ProcessTable) -> dict[int, _Trainer]:
    table.commands(pids)
    # A launcher imports the framework too. It is a job only if a process below it trains.
    readable = [pid for pid in pids if pid not in table.stuck]
    examined = [pid for pid in readable if not (_is_tool(pid, table) or _starts_ranks(pid, table))]
    found = read_each(examined, _examine, STUCK_AFTER_S)
    table.stuck.update(pid for pid in examined if pid not in found)
    return {pid: trainer for pid, trainer in found.items() if trainer}


def _examine(pid: int) -> _Trainer | None:
    maps = procfs.read(f"{pid}/maps", procfs.MAX_MAPS_BYTES)
    trainer = _Trainer(training_jobs.training_library_in(maps), nvidia.CONTEXT_DEVICE.encode() in maps)
    if _is_python(pid):
        return trainer if trainer.library or trainer.has_cuda else None
    return trainer if trainer.has_cuda and training_jobs.TRAINING_LIBRARY.search(maps) else None


def _is_tool(pid: int, table: ProcessTable) -> bool:
    command = table.command(pid)
    name, line = script(command), " ".join(command)
    return name != ray.NODE_PROGRAM and (training_jobs.is_tool(name, line) or bool(_RAY_SERVICE.search(line)))


def _is_kernel(pid: int, table: ProcessTable) -> bool:
    return script(table.command(pid)).removesuffix(".py") in KERNELS


def _starts_ranks(pid: int, table: ProcessTable) -> bool:
    return table.stats[pid].name == ray.NODE_PROGRAM or training_jobs.starts_ranks(script(table.command(pid)))


def _root_of(pid: int, table: ProcessTable) -> int:
    """Returns the topmost process that the trainer works for."""
    root = child = pid
    for parent in table.ancestors(pid):
        if _starts_ranks(parent, table) or (child == root and _works_for_parent(child, table) and _is_python(parent)):
            root = parent
        elif not _is_script_shell(parent, table):  # A launcher may start each rank through a shell script.
            break
        child = parent
    return root


def _works_for_parent(pid: int, table: ProcessTable) -> bool:
    stat = table.stats[pid]
    return stat.has_not_execed or stat.name == ray.NODE_PROGRAM or bool(_WORKER.search(" ".join(table.command(pid))))


def _is_script_shell(pid: int, table: ProcessTable) -> bool:
    command = table.command(pid)
    return program(command) in SHELLS and (script(command) != program(command) or "-c" in command)


def _job(root: int, members: list[int], table: ProcessTable, trainer: _Trainer) -> Job:
    named = [pid for pid in members if pid == root or not table.stats[pid].has_not_execed][:MEMBERS_NAMED]
    commands = table.commands(named)
    environment = _environments([root], table).get(root, {})
    redactor = redactor_for((), environment)
    command = list(recorded_command(commands[root], redactor))
    scripts = scripts_in(command) or [redactor.text(table.stats[root].name)]
    if _is_kernel(root, table):
        scripts.insert(0, redactor.text(environment.get(training_jobs.NOTEBOOK_VARIABLE) or "notebook"))
    # The scripts that it has started, and the shell script around it, are names for the job too.
    around = [pid for pid in list(table.ancestors(root))[:1] if _is_script_shell(pid, table)]
    others = [redactor.text(script(words)) for words in table.commands([*named, *around]).values()]
    scripts = list(dict.fromkeys([*scripts, *(name for name in others if name.endswith((".py", ".sh")))]))
    job = Job(root, [root], redactor.text(procfs.link(f"{root}/cwd")), scripts, command)
    job.library, job.has_cuda, job.members = trainer.library, trainer.has_cuda, members

    job.has_mute_watcher = any(has_analyser(pid, table) for pid in table.ancestors(root))
    return job


def _environments(pids: Iterable[int], table: ProcessTable) -> dict[int, dict[str, str]]:
    return read_each([pid for pid in pids if pid not in table.stuck], procfs.environment_of, STUCK_AFTER_S)


def _with_ranks_joined(jobs: list[Job], table: ProcessTable) -> list[Job]:
    """Joins the ranks that a shell script or a scheduler has started one by one."""
    environments = _environments([job.pid for job in jobs], table)
    groups: dict[object, list[Job]] = {}
    for job in jobs:
        environment = environments.get(job.pid, {})
        rendezvous = tuple(environment.get(name) for name in training_jobs.RENDEZVOUS_VARIABLES)
        is_rank = "RANK" in environment and environment.get("WORLD_SIZE", "1") != "1"
        # A launcher that has these variables takes them for its node's number, and for the number of nodes.
        is_joined = is_rank and not _starts_ranks(job.pid, table)
        groups.setdefault((table.stats[job.pid].parent, rendezvous) if is_joined else job.pid, []).append(job)
    return [_joined(ranks, table) for ranks in groups.values()]


def _joined(ranks: list[Job], table: ProcessTable) -> Job:
    job = ranks[0]
    job.roots = [rank.pid for rank in ranks]
    job.members = [pid for rank in ranks for pid in rank.members]
    # `attach` sees all ranks only from their parent.
    parent = table.stats[job.pid].parent
    if len(ranks) > 1 and parent in table.stats and table.children(parent) == job.roots:
        job.pid = parent if _is_script_shell(parent, table) or _is_python(parent) else job.pid
    return job
