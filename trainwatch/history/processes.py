"""Keeps the job's processes, living and dead, and works out the role of each."""

from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass, field

from trainwatch.ecosystem.processes import is_loader_worker
from trainwatch.history.trainers import find_trainers, may_be_trainer, topmost
from trainwatch.model.incident import Role
from trainwatch.model.records import ProcessInfo, Sample, Usage
from trainwatch.parse import commands, roles

# These bound memory in a long run. A loader that replaces its workers adds deaths in every epoch.
DEATHS_KEPT = 128
USAGES_KEPT = 64
LAST_SIZE_SAMPLES = 3  # A process that is sampled while it exits shows no memory, so one sample is not enough.


@dataclass(slots=True)
class Process:
    """One process of the job, with its recent samples and what has been learned about its role."""

    info: ProcessInfo
    usage: Usage
    first_seen: float
    born_while_watched: bool
    parent: int  # This is its first known parent. `info.parent` changes when an orphan is adopted.
    recent: deque[tuple[float, Usage]] = field(default_factory=lambda: deque(maxlen=USAGES_KEPT))
    added_cpu_s: float | None = None  # It used this much between its last two samples.
    died_at: float | None = None
    stopped_since: float | None = None
    most_threads: int = 0
    steps: int | None = None  # These are its optimizer steps. It is None if the probe is not loaded in it.
    loader_worker: bool = False
    was_trainer: bool = False
    left_behind: bool = False  # It is a worker that has outlived its trainer, whose rank variables it has inherited.
    launcher: bool = False  # Steps were made while it only waited for its child.
    worker_id: int | None = None
    spawned_rank: int | None = None
    joined: tuple[int, int] | None = None  # These are its rank and the world size, as the probe has reported them.

    @property
    def pid(self) -> int:
        return self.info.pid

    @property
    def own_rank(self) -> int | None:
        """Returns the rank that the process itself shows, which it may only have inherited. See `Processes.rank`."""
        if self.joined:
            return self.joined[0]
        return self.spawned_rank if self.info.rank is None else self.info.rank

    @property
    def world(self) -> int | None:
        return self.joined[1] if self.joined else self.info.world

    @property
    def last_rss_bytes(self) -> int:
        """Returns its resident memory shortly before now, or before it died."""
        return max((usage.rss_bytes for _, usage in list(self.recent)[-LAST_SIZE_SAMPLES:]), default=0)

    def add(self, t: float, usage: Usage) -> None:
        """Takes in a sample of the living process."""
        earlier, self.usage = self.usage, usage
        if self.recent:
            self.added_cpu_s = usage.cpu_s - earlier.cpu_s
        # A tracer's stop counts only at the second sample, because a profiler's pause is over by then.
        if usage.state == "T" or (usage.state == "t" and earlier.state == "t" and self.recent):
            self.stopped_since = self.stopped_since or t
        else:
            self.stopped_since = None
        self.recent.append((t, usage))
        if usage.threads > self.most_threads:
            self.most_threads = usage.threads

    def cpu_share(self, since: float) -> float:
        """Returns its CPU utilization since that time, where 1 is one core."""
        first_at, first_usage = next(((t, usage) for t, usage in self.recent if t >= since), self.recent[-1])
        elapsed_s = self.recent[-1][0] - first_at
        return (self.usage.cpu_s - first_usage.cpu_s) / elapsed_s if elapsed_s > 0 else 0.0


class Processes:
    """The job's process tree. Roles are worked out on request, and cached until something changes."""

    def __init__(self, root: int) -> None:
        self.root = root
        self.live: dict[int, Process] = {}
        self.dead: deque[Process] = deque(maxlen=DEATHS_KEPT)
        self.where = ""  # This is " on HOST" if the job has ranks on other nodes too.
        self.stepped_at = 0.0  # The probe last counted a step, in any process, at about this time.
        self.interval_s = 0.0  # This is the time between the last two samples.
        self._sampled_at = 0.0
        self._has_sampled = False
        self._trainers: list[Process] | None = None
        self._ranks: dict[int, Process] | None = None
        self._children: dict[int, list[Process]] | None = None
        self._trainer_was_picked_by_cpu = False

    def feed(self, sample: Sample) -> None:
        described = {info.pid: info for info in sample.described}
        before, t = self.live, sample.t
        self.live = live = {}
        self._children = None
        for usage in sample.processes:
            pid = usage.pid
            process = before.get(pid)
            # A zombie with several threads is alive. Only its main thread has ended.
            has_ended = usage.state == "Z" and usage.threads <= 1
            if pid in described:
                process = self._apply_description(process, described[pid], usage, t, has_ended)
            if process is None:
                continue
            if has_ended:
                process.usage = usage
            else:
                process.add(t, usage)
                live[pid] = process
        has_changed = bool(described) or len(before) != len(self.live)
        if has_changed:
            self._note_deaths(before, sample.t)
        if has_changed or self._trainer_was_picked_by_cpu:
            self.reconsider_roles()
        self._has_sampled, self._sampled_at, self.interval_s = True, t, t - self._sampled_at

    def reconsider_roles(self) -> None:
        """Drops the cached roles. Call it after changing anything that they depend on."""
        self._trainers = self._ranks = None
        self._trainer_was_picked_by_cpu = False

    def count_steps(self, pid: int, steps: int) -> None:
        if steps:
            self.stepped_at = self._sampled_at
        if process := self.live.get(pid):
            if bool(steps) != bool(process.steps):
                self.reconsider_roles()
                process.most_threads = 0  # The probe's own thread ends at the first step, which is no dead worker.
            process.steps = steps

    def note_joining(self, pid: int, rank: int, world: int) -> None:
        """Notes that a process has joined a process group."""
        if process := self.live.get(pid):
            process.joined = (rank, world)
            self.reconsider_roles()

    def saw_waiting_for_child(self, pid: int, since: float) -> None:
        """Marks a process that waited for a child during a step as a launcher, if that child may be the trainer."""
        pythons = [process for process in self.descendants(pid) if process.info.python and process.first_seen < since]
        if pid in self.live and not all(map(self.is_python_worker, pythons)):
            self.live[pid].launcher = True
            self.reconsider_roles()

    def known(self, pid: int) -> Process | None:
        """Returns the latest process with this pid, living or dead."""
        return self.live.get(pid) or next((process for process in reversed(self.dead) if process.pid == pid), None)

    def latest_trainer_pid(self, rank: int | None) -> int | None:
        """Returns the pid of the latest process that ran the training loop as this rank, living or dead."""
        processes = [*self.dead, *self.live.values()]
        trainers = [process for process in processes if process.was_trainer and process.own_rank == rank]
        return max(trainers, key=lambda trainer: trainer.info.start_ticks).pid if trainers else None

    def children(self, pid: int) -> list[Process]:
        if self._children is None:
            self._children = {}
            for process in self.live.values():
                self._children.setdefault(process.info.parent, []).append(process)
        return [child for child in self._children.get(pid, []) if child.pid != pid]

    def descendants(self, pid: int) -> list[Process]:
        return [process for process in self.live.values() if any(above.pid == pid for above in self.ancestors(process))]

    def ancestors(self, process: Process) -> Iterator[Process]:
        """Yields the living ancestors within the job, the nearest first."""
        for _ in self.live:  # The loop is bounded, because reused pids could form a cycle.
            parent = self.live.get(process.info.parent) or self.live.get(process.parent)
            if parent is None:
                return
            yield parent
            process = parent

    @property
    def paused(self) -> bool:
        """Says whether the job's whole process group is stopped, as it is after Ctrl-Z."""
        root = self.live.get(self.root)
        if root is None or root.stopped_since is None:
            return False
        return all(process.stopped_since for process in self.live.values() if process.info.group == root.info.group)

    def trainers(self) -> list[Process]:
        """Returns the processes that run the training loop. There is usually one, or one for each rank."""
        if self._trainers is None:
            self._trainers, self._trainer_was_picked_by_cpu = find_trainers(self)
        return self._trainers

    def drivers(self) -> list[Process]:
        """Returns the programs that give a cluster's workers their tasks."""
        pythons = [process for process in self.live.values() if may_be_trainer(process) and not process.info.forked]
        drivers = [process for process in pythons if not roles.is_cluster_worker(process.info.command)]
        return topmost(self, drivers)

    @property
    def has_own_cluster(self) -> bool:
        """Says whether a driver has started a cluster for itself, which then has no other nodes."""
        nodes = [process for process in self.live.values() if roles.is_cluster_node(process.info.command)]
        parents = filter(None, (self.live.get(node.info.parent) for node in nodes))
        return any(may_be_trainer(parent) for parent in parents)

    def cluster_workers(self) -> list[Process]:
        """Leaves out what a worker has forked, which has that worker's command line."""
        workers = {pid: process for pid, process in self.live.items() if roles.is_cluster_worker(process.info.command)}
        return [worker for worker in workers.values() if worker.parent not in workers]

    def rank(self, process: Process) -> int | None:
        """Returns the rank that a process is, or that it works for."""
        for candidate in [process, *self.ancestors(process)]:
            if candidate.joined:
                return candidate.joined[0]
            # An inherited variable does not count, because a launcher's may hold the number of the node.
            parent = self.live.get(candidate.parent)
            is_inherited = parent is not None and parent.info.rank == candidate.own_rank
            if candidate.own_rank is not None and not is_inherited:
                return candidate.own_rank
        return None

    def ranks(self) -> dict[int, Process]:
        """Returns the trainer of each living rank on this node."""
        if self._ranks is None:
            self._ranks = {rank: trainer for trainer in self.trainers() if (rank := self.rank(trainer)) is not None}
        return self._ranks

    def role(self, process: Process) -> Role:
        if process.loader_worker:
            return "dataloader_worker"
        if any(trainer is process for trainer in self.trainers()):
            return "main" if self.rank(process) is None else "rank"
        return "child"

    def name(self, process: Process) -> str:
        """Returns what an incident calls the process, such as "DataLoader worker 0 of rank 1 (pid 4312)"."""
        role, rank = self.role(process), self.rank(process)
        if role == "main":
            return f"the main process (pid {process.pid})"
        pid = f"(pid {process.pid}{self.where})"
        if role == "rank":
            return f"rank {rank} {pid}"
        of_rank = "" if rank is None else f" of rank {rank}"
        if role == "dataloader_worker":
            number = "" if process.worker_id is None else f" {process.worker_id}"
            return f"DataLoader worker{number}{of_rank} {pid}"
        if title := roles.cluster_worker_title(process.info.command):
            return f"{title}{of_rank} {pid}"
        if self.is_python_worker(process):
            return f"a worker process{of_rank} {pid}"
        return f"{commands.script(process.info.command) or process.info.name}{of_rank} {pid}"

    def is_python_worker(self, process: Process) -> bool:
        """Decides whether a process was forked from one of the job's Pythons, or started by `multiprocessing`."""
        parent, info = self.live.get(process.parent), process.info
        if parent and parent.info.python:
            # A process that was already dead when it was first seen shows no command.
            is_fork = info.command == parent.info.command if info.command else info.forked
            if is_fork:
                return True
        return roles.is_pool_worker(info.command)

    def _apply_description(
        self, known: Process | None, info: ProcessInfo, usage: Usage, t: float, has_ended: bool
    ) -> Process | None:
        """Returns the process that `info` describes, or None if it ended before it was first seen."""
        if known and known.info.start_ticks == info.start_ticks:
            known.info = info
            known.loader_worker |= is_loader_worker(info.name) and not has_ended
            return known
        process = Process(info, usage, first_seen=t, born_while_watched=self._has_sampled, parent=info.parent)
        process.loader_worker = is_loader_worker(info.name)
        if not has_ended:
            return process
        process.died_at = t
        self.dead.append(process)
        return None

    def _note_deaths(self, before: dict[int, Process], t: float) -> None:
        for pid, process in before.items():
            if self.live.get(pid) is not process:
                process.died_at = t
                self.dead.append(process)
                if process.was_trainer:
                    self._note_orphans_of(process)

    def _note_orphans_of(self, trainer: Process) -> None:
        """Marks the workers of a trainer that has died, so that none of them is taken for the next trainer."""
        for child in [process for process in self.live.values() if process.parent == trainer.pid]:
            has_inherited_rank = child.info.forked and child.info.rank is not None
            if has_inherited_rank or (child.spawned_rank is None and self.is_python_worker(child)):
                for orphan in [child, *self.descendants(child.pid)]:
                    orphan.left_behind = True
