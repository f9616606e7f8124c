"""Tracks the job's processes. It reads /proc directly, which costs a seventh of what psutil does."""

import copy
import os
import re
import resource
from collections.abc import Callable, Iterable, Sequence

from msgspec import Struct
from msgspec.structs import replace

from trainwatch.ecosystem.environment import task_variables
from trainwatch.ecosystem.packages import framework_in
from trainwatch.model.records import ProcessInfo, Sample, Usage
from trainwatch.parse.commands import program
from trainwatch.parse.redact import Redactor
from trainwatch.sensors import procfs
from trainwatch.sensors.new_pids import NewPids
from trainwatch.sensors.ranks import rank_by_launcher, rank_of_task

# These bound the size of a recorded command line.
MAX_WORDS = 200
MAX_WORD_CHARS = 500
# These trade the cost of checking a process against how soon its framework and its rank are known.
RECHECK_EVERY_SAMPLES = 256
EARLY_SAMPLES = 512
EARLY_RANK_CHECK_EVERY_SAMPLES = 8
# The stat files that stay open take at most this many descriptors, and this share of the watcher's limit.
MAX_FILES_KEPT_OPEN, MAX_SHARE_OF_DESCRIPTORS = 256, 1 / 8

_PYTHON = re.compile(r"python[\d.]*[mtdw]*( \(deleted\))?$")


def recorded_command(words: Sequence[str], redactor: Redactor) -> tuple[str, ...]:
    """Returns a command line without its secrets, and of a bounded size."""
    return tuple(word[:MAX_WORD_CHARS] for word in redactor.command(words[:MAX_WORDS]))


class _Known(Struct):
    info: ProcessInfo
    usage: Usage
    line: bytes  # This is the text of `stat`.
    stat: procfs.Stat
    image: int | bytes
    file: procfs.KeptOpen | None
    described_at: int  # `info` last changed at the sample with this number.


class Tree:
    """Follows a process and all its descendants, including those whose parent has ended."""

    def __init__(self, root: int, redactor: Redactor, adopter: int | None = None) -> None:
        """`adopter` is the process that adopts the job's orphans. Add its children that are trainwatch's to `ours`."""
        self.ours = {os.getpid()}
        self._adopter, self._redactor = adopter, redactor
        self._unsampled = [root]
        self._known: dict[int, _Known] = {}
        self._living: list[ProcessInfo] = []
        self._samples = 0
        descriptors = resource.getrlimit(resource.RLIMIT_NOFILE)[0]
        # Only Linux itself is known to fail the read once the process has gone.
        self._max_files = 0 if procfs.is_gvisor() else min(MAX_FILES_KEPT_OPEN, MAX_SHARE_OF_DESCRIPTORS * descriptors)
        self._new_pids = NewPids()
        self._is_task = bool(task_variables(procfs.environment_of(root)) or task_variables(os.environ))
        # The file exists only if the kernel was built with CONFIG_PROC_CHILDREN.
        self._lists_children = os.path.exists(f"/proc/self/task/{os.getpid()}/children")

    @property
    def living(self) -> list[ProcessInfo]:
        """Returns the processes that were alive at the last sample. It is the same list until one of them changes."""
        return self._living

    def copy(self) -> "Tree":
        """Returns a tree for another thread. A shallow copy is safe, because `sample` changes nothing in place."""
        tree = copy.copy(self)
        tree._new_pids = NewPids()
        return tree

    def sample(self) -> Sample:
        """Reads every process of the job, and finds the new ones."""
        self._samples += 1
        new_pids = self._new_pids.since_last_read(at_most=sum(process.stat.threads for process in self._known.values()))
        children = self._children_finder(new_pids)
        adopter = self._adopter if self._adopter == os.getppid() else None
        adopted = children(adopter, 1) if adopter else []
        sample = Sample(processes=[])
        known: dict[int, _Known] = {}
        waiting = [(pid, True) for pid in [*self._unsampled, *adopted]] + [(pid, False) for pid in self._known]
        for pid, surely_ours in waiting:
            if pid in known or pid in self.ours or not (process := self._read(pid, surely_ours, known)):
                continue
            known[pid] = process
            if process.described_at == self._samples and (
                pid not in self._known or process.info != self._known[pid].info
            ):
                sample.described.append(process.info)
            sample.processes.append(process.usage)
            for child in children(pid, process.stat.threads):
                waiting.append((child, True))
        self._known = known
        living = [process.info for process in known.values() if not process.stat.has_ended]
        if living != self._living:
            self._living = living
        self._unsampled = []
        available = procfs.number(procfs.read("meminfo", procfs.FIRST_LINES_BYTES), b"MemAvailable")
        sample.available_bytes = None if available is None else available * 1024
        return sample

    def _read(self, pid: int, surely_ours: bool, read_so_far: dict[int, _Known]) -> _Known | None:
        """Returns the process as it is now, or None if it has ended."""
        before = self._known.get(pid)
        line = (before and before.file and before.file.read_line()) or procfs.read_line(f"{pid}/stat")
        if before and before.line == line and before.stat.arguments_at and not self._may_gain_more(before.info):
            return before
        stat = procfs.parse_stat(line)
        if stat is None:
            return None
        if before and before.stat.start_ticks != stat.start_ticks:
            before = None
        if not (before or surely_ours):
            return None  # An unrelated process has reused the pid.
        image = _image_of(pid, stat)
        info = self._describe(pid, stat, image, before, read_so_far.get(stat.parent))
        usage = _usage_in(pid, stat)
        if before is None:
            file = procfs.KeptOpen(f"{pid}/stat") if procfs.KeptOpen.count < self._max_files else None
            return _Known(info, usage, line, stat, image, file, self._samples)
        if usage == before.usage:
            usage = before.usage  # The history keeps dozens for each process, so sharing them saves memory.
        described_at = before.described_at if before.info is info else self._samples
        return _Known(info, usage, line, stat, image, before.file, described_at)

    def _may_gain_more(self, info: ProcessInfo) -> bool:
        """Says whether the process may yet show a framework or a rank, neither of which changes its `stat`."""
        return info.python and (not info.framework or (self._is_task and info.rank is None and not info.forked))

    def _children_finder(self, new_pids: range | None) -> Callable[[int, int], Iterable[int]]:
        """Returns the cheapest function from a pid and its thread count to at least its new children."""
        if new_pids is None and self._lists_children:
            return _listed_children
        return _children_among(procfs.numbers_in("") if new_pids is None else new_pids)

    def _describe(
        self, pid: int, stat: procfs.Stat, image: int | bytes, before: _Known | None, parent: _Known | None
    ) -> ProcessInfo:
        """Returns the process's description. It is the same object as before unless something has changed."""
        if before and (stat.state == "Z" or not stat.rss_bytes):  # A process that is exiting shows nothing any more.
            return before.info
        if before is None or before.stat.name != stat.name or before.image != image:
            return self._describe_anew(pid, stat, image, parent)
        info = before.info
        if info.parent != stat.parent or info.group != stat.group:
            info = replace(info, parent=stat.parent, group=stat.group)
        unchanged_samples = self._samples - before.described_at - 1
        return self._with_framework_and_rank(info, unchanged_samples) if self._may_gain_more(info) else info

    def _with_framework_and_rank(self, info: ProcessInfo, unchanged_samples: int) -> ProcessInfo:
        """Adds what a Python gains only after its start."""
        # Reading the maps delays the process's own mmap calls, so it is done ever more rarely.
        is_power_of_two = unchanged_samples & (unchanged_samples - 1) == 0
        is_due = is_power_of_two or unchanged_samples % RECHECK_EVERY_SAMPLES == 0
        if is_due and not info.framework and (framework := _framework_of(info.pid)):
            info = replace(info, framework=framework)
        if self._is_task and info.rank is None and not info.forked:
            is_due_early = unchanged_samples < EARLY_SAMPLES and unchanged_samples % EARLY_RANK_CHECK_EVERY_SAMPLES == 0
            if (is_due or is_due_early) and (rank_and_world := rank_of_task(info)):
                info = replace(info, rank=rank_and_world[0], world=rank_and_world[1])
        return info

    def _describe_anew(self, pid: int, stat: procfs.Stat, image: int | bytes, parent: _Known | None) -> ProcessInfo:
        environment = procfs.environment_of(pid)
        self._redactor.learn_environment(environment)
        command = recorded_command(procfs.command_of(pid), self._redactor)
        python = bool(_PYTHON.match(program([procfs.link(f"{pid}/exe")]) or program(command)))
        forked = parent is not None and _is_fork(stat, image, parent)
        if parent and forked and parent.info.framework:
            framework: str | None = parent.info.framework
        else:
            framework = _framework_of(pid) if python else None
        name = self._redactor.text(stat.name)
        rank, world = rank_by_launcher(environment) or (None, None)
        return ProcessInfo(
            pid, stat.start_ticks, stat.parent, stat.group, name, command, python, framework, rank, forked, world
        )


def _usage_in(pid: int, stat: procfs.Stat) -> Usage:
    status = stat.wait_status if stat.state == "Z" else None
    return Usage(pid, stat.state, stat.cpu_s, _rounded(stat.rss_bytes), stat.threads, status)


def _image_of(pid: int, stat: procfs.Stat) -> int | bytes:
    """Returns something that a fork shares with its parent, and that an exec changes. It is false if unknown."""
    # gVisor hides the address of the arguments, but its auxiliary vector has other random addresses.
    return stat.arguments_at or procfs.read_line(f"{pid}/auxv")


def _is_fork(child: procfs.Stat, image: int | bytes, parent: _Known) -> bool:
    if child.has_ended:  # A zombie has no arguments any more, but keeps its flags.
        return child.has_not_execed
    return bool(image) and image == parent.image


def _listed_children(pid: int, threads: int) -> Iterable[int]:
    tids = procfs.numbers_in(f"{pid}/task") if threads > 1 else [pid]
    return [int(child) for tid in tids for child in procfs.read(f"{pid}/task/{tid}/children").split()]


def _children_among(pids: Iterable[int]) -> Callable[[int, int], Iterable[int]]:
    children: dict[int, list[int]] = {}
    for pid in pids:
        if (stat := procfs.stat_of(pid)) and not stat.is_thread:
            children.setdefault(stat.parent, []).append(pid)
    return lambda pid, _threads: children.get(pid, ())


def _rounded(size_bytes: int) -> int:
    """Rounds to megabytes. A size that changes by a page at each sample would be most of the recording."""
    return round(size_bytes, -6) or size_bytes


def _framework_of(pid: int) -> str | None:
    return framework_in(procfs.read(f"{pid}/maps"))
