"""The job's processes, living and dead, and the role of each."""

from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass, field

from trainwatch.ecosystem.libraries import python
from trainwatch.ecosystem.processes import is_loader_worker
from trainwatch.model.records import ProcessInfo, Sample, Usage
from trainwatch.parse import commands, roles

DEATHS_KEPT = 128
USAGES_KEPT = 64


@dataclass
class Process:
    info: ProcessInfo
    usage: Usage
    first_seen: float
    born_while_watched: bool
    parent: int  # the first one seen: an orphan is adopted
    recent: deque[tuple[float, Usage]] = field(default_factory=lambda: deque(maxlen=USAGES_KEPT))
    died_at: float | None = None
    stopped_since: float | None = None
    most_threads: int = 0
    steps: int | None = None  # None: no probe in it
    loader_worker: bool = False
    was_trainer: bool = False
    left_behind: bool = False  # a worker that has outlived the training process, whose rank it inherited
    launcher: bool = False  # steps were made while it only waited for its child
    worker_id: int | None = None
    spawned_rank: int | None = None
    joined: tuple[int, int] | None = None  # its rank and the number of ranks, as it told the probe

    @property
    def pid(self) -> int:
        return self.info.pid

    @property
    def own_rank(self) -> int | None:
        if self.joined:
            return self.joined[0]
        return self.spawned_rank if self.info.rank is None else self.info.rank

    @property
    def world(self) -> int | None:
        return self.joined[1] if self.joined else self.info.world

    @property
    def was_traced(self) -> bool:
        return bool(self.recent) and self.recent[-1][1].state == "t"

    @property
    def last_rss_bytes(self) -> int:
        """One that is caught as it ends shows none."""
        return max((usage.rss_bytes for _, usage in list(self.recent)[-3:]), default=0)

    def cpu_share(self, since: float) -> float:
        """Of one core."""
        t, usage = next((each for each in self.recent if each[0] >= since), self.recent[-1])
        elapsed = self.recent[-1][0] - t
        return (self.usage.cpu_s - usage.cpu_s) / elapsed if elapsed > 0 else 0.0


class Processes:
    def __init__(self, root: int) -> None:
        self.root = root
        self.live: dict[int, Process] = {}
        self.dead: deque[Process] = deque(maxlen=DEATHS_KEPT)
        self.where = ""  # " on HOST", where the job has ranks elsewhere too
        self._sampled = False
        self._trainers: list[Process] | None = None
        self._ranks: dict[int, Process] | None = None
        self._children: dict[int, list[Process]] | None = None
        self._trainers_go_by_cpu = False

    def feed(self, sample: Sample) -> None:
        described = {info.pid: info for info in sample.described}
        before, self.live, self._children = self.live, {}, None
        for usage in sample.processes:
            process, info = before.get(usage.pid), described.get(usage.pid)
            if info and not (process and process.info.start_ticks == info.start_ticks):
                process = Process(info, usage, sample.t, self._sampled, info.parent)
                if usage.state == "Z" and usage.threads <= 1:  # it died unseen, and is never new again
                    process.died_at, process.loader_worker = sample.t, is_loader_worker(info.name)
                    self.dead.append(process)
                    continue
            if process is None:
                continue
            process.info, process.usage = info or process.info, usage
            if usage.state == "Z" and usage.threads <= 1:
                continue
            # A profiler's pause is over by the next sample.
            stopped = usage.state == "T" or (usage.state == "t" and process.was_traced)
            process.recent.append((sample.t, usage))
            if usage.threads > process.most_threads:
                process.most_threads = usage.threads
            process.loader_worker |= is_loader_worker(process.info.name)
            process.stopped_since = (process.stopped_since or sample.t) if stopped else None
            self.live[usage.pid] = process
        has_changed = bool(described) or len(before) != len(self.live)
        for pid, process in before.items() if has_changed else ():
            if self.live.get(pid) is not process:
                process.died_at = sample.t
                self.dead.append(process)
                if process.was_trainer:
                    self._note_orphans_of(process)
        if has_changed or self._trainers_go_by_cpu:
            self.reconsider_roles()
        self._sampled = True

    def reconsider_roles(self) -> None:
        self._trainers, self._ranks, self._trainers_go_by_cpu = None, None, False

    def count_steps(self, pid: int, steps: int) -> None:
        if process := self.live.get(pid):
            if bool(steps) != bool(process.steps):
                self.reconsider_roles()
                process.most_threads = 0  # the probe's own thread ends at the first step
            process.steps = steps

    def note_joining(self, pid: int, rank: int, world: int) -> None:
        if process := self.live.get(pid):
            process.joined = (rank, world)
            self.reconsider_roles()

    def saw_waiting_for_child(self, pid: int, since: float) -> None:
        below = [each for each in self.descendants(pid) if each.info.python and each.first_seen < since]
        if pid in self.live and any(not self.is_python_worker(each) for each in below):
            self.live[pid].launcher = True
            self.reconsider_roles()

    def known(self, pid: int) -> Process | None:
        return self.live.get(pid) or next((each for each in reversed(self.dead) if each.pid == pid), None)

    def latest_trainer_pid(self, rank: int | None) -> int | None:
        """The pid of the latest process that ran the training loop, living or not."""
        trainers = [each for each in [*self.dead, *self.live.values()] if each.was_trainer and each.own_rank == rank]
        return max(trainers, key=lambda each: each.info.start_ticks).pid if trainers else None

    def children(self, pid: int) -> list[Process]:
        if self._children is None:
            self._children = {}
            for each in self.live.values():
                self._children.setdefault(each.info.parent, []).append(each)
        return [each for each in self._children.get(pid, []) if each.pid != pid]

    def descendants(self, pid: int) -> list[Process]:
        return [each for each in self.live.values() if any(above.pid == pid for above in self.ancestors(each))]

    def ancestors(self, process: Process) -> Iterator[Process]:
        for _ in self.live:  # bounded, since reused pids could make a ring
            parent = self.live.get(process.info.parent) or self.live.get(process.parent)
            if parent is None:
                return
            yield (process := parent)

    @property
    def paused(self) -> bool:
        """Ctrl-Z stops the whole process group."""
        root = self.live.get(self.root)
        if root is None or root.stopped_since is None:
            return False
        return all(each.stopped_since for each in self.live.values() if each.info.group == root.info.group)

    def trainers(self) -> list[Process]:
        """The processes that run the training loop: one, or one for each rank."""
        if self._trainers is None:
            self._trainers = self._find_trainers()
        return self._trainers

    def rank(self, process: Process) -> int | None:
        line = [process, *self.ancestors(process)]
        # A variable is inherited, and a launcher's may give the node's number.
        for each in line:
            if each.joined:
                return each.joined[0]
            parent = self.live.get(each.parent)
            if each.own_rank is not None and not (parent and parent.info.rank == each.own_rank):
                return each.own_rank
        return None

    def ranks(self) -> dict[int, Process]:
        if self._ranks is None:
            self._ranks = {rank: each for each in self.trainers() if (rank := self.rank(each)) is not None}
        return self._ranks

    def role(self, process: Process) -> str:
        if process.loader_worker:
            return "dataloader_worker"
        if any(each is process for each in self.trainers()):
            return "main" if self.rank(process) is None else "rank"
        return "child"

    def name(self, process: Process) -> str:
        role, rank = self.role(process), self.rank(process)
        if role == "rank":
            return f"rank {rank} (pid {process.pid}{self.where})"
        of_rank = "" if rank is None else f" of rank {rank}"
        if role == "dataloader_worker":
            number = "" if process.worker_id is None else f" {process.worker_id}"
            return f"DataLoader worker{number}{of_rank} (pid {process.pid}{self.where})"
        if role == "main":
            return f"the main process (pid {process.pid})"
        if self.is_python_worker(process):
            return f"a worker process{of_rank} (pid {process.pid}{self.where})"
        return f"{commands.script(process.info.command) or process.info.name}{of_rank} (pid {process.pid}{self.where})"

    def is_python_worker(self, process: Process) -> bool:
        """Forked from a Python of the job, or started by multiprocessing."""
        parent, info = self.live.get(process.parent), process.info
        # One that was first seen dead shows no command.
        if parent and parent.info.python and (info.command == parent.info.command if info.command else info.forked):
            return True
        return any(python.MULTIPROCESSING_COMMAND in word for word in info.command[1:])

    def _note_orphans_of(self, trainer: Process) -> None:
        for child in [each for each in self.live.values() if each.parent == trainer.pid]:
            is_forked_rank = child.info.forked and child.info.rank is not None
            if is_forked_rank or (child.spawned_rank is None and self.is_python_worker(child)):
                for each in [child, *self.descendants(child.pid)]:
                    each.left_behind = True

    def _find_trainers(self) -> list[Process]:
        stepping = [each for each in self.live.values() if each.steps and not each.loader_worker]
        if stepping and all(each.own_rank is None for each in stepping):
            return stepping
        pythons = [
            each
            for each in self.live.values()
            if each.info.python
            and not (each.loader_worker or each.launcher)
            and not (each.left_behind and not (each.steps or each.joined))
            and not (roles.is_launcher(each.info.command) or roles.is_sidecar(each.info.command))
        ]
        if ranks := self._find_ranks(pythons):
            return [*ranks, *(each for each in stepping if self.rank(each) is None)]
        candidates = [each for each in pythons if each.info.framework] or pythons
        pids = {each.pid for each in candidates}
        topmost = [each for each in candidates if not any(above.pid in pids for above in self.ancestors(each))]
        if topmost and topmost[0].info.framework:
            return topmost
        if topmost:
            self._trainers_go_by_cpu = len(topmost) > 1
            return [max(topmost, key=lambda each: each.usage.cpu_s)]
        return [self.live[self.root]] if self.root in self.live else []

    def _find_ranks(self, pythons: list[Process]) -> list[Process]:
        """For each rank, the process that is surest to be it. Lightning's rank 0 is the parent of the others."""
        candidates = [each for each in pythons if each.own_rank is not None]
        if all(each.own_rank != 0 for each in candidates):
            for parent in (each for each in pythons if any(_relaunched(each, child) for child in candidates)):
                parent.spawned_rank = 0
                return self._find_ranks(pythons)
        sure = [each for each in candidates if each.joined or each.spawned_rank is not None]
        launchers = {above.pid for each in sure for above in self.ancestors(each)} - {each.pid for each in sure}

        def sureness(each: Process) -> tuple[object, ...]:
            return bool(each.joined), bool(each.steps), bool(each.info.framework), -each.info.start_ticks, -each.pid

        by_rank = {self.rank(each): each for each in sorted(candidates, key=sureness) if each.pid not in launchers}
        return sorted(by_rank.values(), key=lambda each: self.rank(each) or 0)


def _relaunched(parent: Process, child: Process) -> bool:
    is_same_script = commands.script(parent.info.command) == commands.script(child.info.command)
    is_plain_child = child.parent == parent.pid and not (child.info.forked or child.joined or child.spawned_rank)
    is_next = child.own_rank == 1 and parent.own_rank is None  # on a later node, the parent is only a launcher
    return is_plain_child and is_same_script and is_next and bool(parent.info.framework)
