"""The job's processes. /proc is read directly: that costs a seventh of what psutil does."""

import copy
import os
import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass

from msgspec.structs import replace

from trainwatch.model.records import ProcessInfo, Sample, Usage
from trainwatch.parse.commands import program
from trainwatch.parse.redact import Redactor
from trainwatch.sensors import procfs
from trainwatch.sensors.new_pids import NewPids
from trainwatch.sensors.ranks import rank_by_launcher, rank_of_task

MAX_WORDS = 200
MAX_WORD_CHARS = 500

_PYTHON = re.compile(r"python[\d.]*[mtdw]*( \(deleted\))?$")
_FRAMEWORKS = {b"/libtorch": "torch", b"tensorflow_": "tensorflow", b"/jaxlib/": "jax"}


@dataclass
class _Known:
    info: ProcessInfo
    stat: procfs.Stat
    samples: int = 0


class Tree:
    def __init__(self, root: int, redactor: Redactor, adopter: int | None = None) -> None:
        """`adopter` takes in the job's orphans. Its children that are trainwatch's own go into `ours`."""
        self.ours = {os.getpid()}
        self._adopter, self._redactor = adopter, redactor
        self._unseen = [root]
        self._known: dict[int, _Known] = {}
        self._births = NewPids()
        self._is_task = "SLURM_PROCID" in procfs.environment_of(root) or "SLURM_PROCID" in os.environ
        self._lists_children = os.path.exists(f"/proc/self/task/{os.getpid()}/children")  # CONFIG_PROC_CHILDREN

    @property
    def living(self) -> list[ProcessInfo]:
        return [each.info for each in self._known.values() if not each.stat.has_ended]

    def copy(self) -> "Tree":
        """For another thread. `sample` replaces what it knows and never changes it in place."""
        tree = copy.copy(self)
        tree._births = NewPids()
        return tree

    def sample(self) -> Sample:
        born = self._births.since_last_read(at_most=sum(each.stat.threads for each in self._known.values()))
        children = self._way_to_children(born)
        adopter = self._adopter if self._adopter == os.getppid() else None
        adopted = children(adopter, 1) if adopter else []
        sample = Sample(processes=[])
        known: dict[int, _Known] = {}
        waiting = [(pid, True) for pid in [*self._unseen, *adopted]] + [(pid, False) for pid in self._known]
        for pid, surely_ours in waiting:
            if pid in known or pid in self.ours or not (stat := procfs.stat_of(pid)):
                continue
            before = self._known.get(pid)
            if before and before.stat.start_ticks != stat.start_ticks:
                before = None
            if not (before or surely_ours):
                continue  # its pid has gone to a stranger
            info = self._describe(pid, stat, before, known.get(stat.parent))
            known[pid] = _Known(info, stat, before.samples + 1 if before and before.info is info else 0)
            if not before or info != before.info:
                sample.described.append(info)
            status = stat.wait_status if stat.state == "Z" else None
            sample.processes.append(Usage(pid, stat.state, stat.cpu_s, _rounded(stat.rss_bytes), stat.threads, status))
            waiting += [(child, True) for child in children(pid, stat.threads)]
        self._known, self._unseen = known, []
        available = procfs.number(procfs.read("meminfo", 256), b"MemAvailable")
        sample.available_bytes = None if available is None else available * 1024
        return sample

    def _way_to_children(self, born: range | None) -> Callable[[int, int], Iterable[int]]:
        """Those that are known already may be left out."""
        if born is None and self._lists_children:
            return _listed_children
        return _children_among(procfs.numbers_in("") if born is None else born)

    def _describe(self, pid: int, stat: procfs.Stat, before: _Known | None, parent: _Known | None) -> ProcessInfo:
        if before and (stat.state == "Z" or not stat.rss_bytes):
            return before.info
        if before is None or (before.stat.name, before.stat.arguments_at) != (stat.name, stat.arguments_at):
            return self._describe_anew(pid, stat, parent)
        info = before.info
        if (info.parent, info.group) != (stat.parent, stat.group):
            info = replace(info, parent=stat.parent, group=stat.group)
        # Reading the maps holds up the process's own mmap calls, so it is done ever more rarely.
        due = before.samples & (before.samples - 1) == 0 or before.samples % 256 == 0
        if info.python and not info.framework and due and (framework := _framework_of(pid)):
            info = replace(info, framework=framework)
        may_join = self._is_task and info.python and info.rank is None and not info.forked
        is_due = due or (before.samples % 8 == 0 and before.samples < 512)
        if may_join and is_due and (found := rank_of_task(info)):
            info = replace(info, rank=found[0], world=found[1])
        return info

    def _describe_anew(self, pid: int, stat: procfs.Stat, parent: _Known | None) -> ProcessInfo:
        environment = procfs.environment_of(pid)
        self._redactor.learn_environment(environment)
        words = self._redactor.command(procfs.command_of(pid)[:MAX_WORDS])
        command = tuple(word[:MAX_WORD_CHARS] for word in words)
        python = bool(_PYTHON.match(program([procfs.link(f"{pid}/exe")]) or program(command)))
        # A zombie has no arguments any more, but keeps its flags.
        forked = parent is not None and (
            stat.has_not_execed if stat.has_ended else parent.stat.arguments_at == stat.arguments_at
        )
        if parent and forked and parent.info.framework:
            framework: str | None = parent.info.framework
        else:
            framework = _framework_of(pid) if python else None
        name = self._redactor.text(stat.name)
        rank, world = rank_by_launcher(environment) or (None, None)
        return ProcessInfo(
            pid, stat.start_ticks, stat.parent, stat.group, name, command, python, framework, rank, forked, world
        )


def _listed_children(pid: int, threads: int) -> Iterable[int]:
    tids = procfs.numbers_in(f"{pid}/task") if threads > 1 else [pid]
    return [int(child) for tid in tids for child in procfs.read(f"{pid}/task/{tid}/children").split()]


def _children_among(pids: Iterable[int]) -> Callable[[int, int], Iterable[int]]:
    children: dict[int, list[int]] = {}
    for pid in pids:
        if (stat := procfs.stat_of(pid)) and not stat.is_thread:
            children.setdefault(stat.parent, []).append(pid)
    return lambda pid, _threads: children.get(pid, [])


def _rounded(size_bytes: int) -> int:
    """A size that moves by a page at each sample would be most of the recording."""
    return round(size_bytes, -6) or size_bytes


def _framework_of(pid: int) -> str | None:
    maps = procfs.read(f"{pid}/maps")
    return next((name for sign, name in _FRAMEWORKS.items() if sign in maps), None)
