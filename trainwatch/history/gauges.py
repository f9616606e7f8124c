"""Everything that can grow towards a limit."""

import math
from collections import deque
from collections.abc import Mapping
from dataclasses import dataclass, field, replace

from trainwatch.config.settings import Growth
from trainwatch.history.amounts import AmountsByPid
from trainwatch.history.bursts import Bursts
from trainwatch.history.gpus import GpuHistory
from trainwatch.history.processes import Processes
from trainwatch.history.trend import TrendSeries
from trainwatch.model import words
from trainwatch.model.gpus import Gpu
from trainwatch.model.records import JobUsage, Space
from trainwatch.model.usage import Headroom, ProcessUsage

HEADROOMS_KEPT = 8
DISKS_KEPT = 64
SHM = "/dev/shm"
MEMORIES = ("private", "shared", "used", "processes", "card")  # what start-up adds to these is no growth
SMALL_SHARE = 0.05  # of a limit so small that the usual threshold is most of it
INODES_FROM = 1000
IN_SHM_FROM = 0.5  # of the job's shared memory


@dataclass(frozen=True, slots=True)
class Shares:
    """What a gauge's value was made of."""

    by_pid: Mapping[int, float] = field(default_factory=dict)
    processes: int = 0
    copied: float = 0.0
    reserved: float = 0.0
    supply: float = 0.0  # a second count that must rise too, if the growth is real and the job's own
    private: float = 0.0  # the job's private memory in all


@dataclass
class Gauge:
    name: str  # one of MEMORIES, or "descriptors", "threads", "disk" or "inodes"
    unit: str
    series: TrendSeries[Shares]
    path: str = ""
    room: float = math.inf
    limit: str | None = None


@dataclass
class _Origin:
    """What a fork began with is its parent's."""

    start_ticks: int
    private_bytes: int
    inherited_bytes: int | None = None
    written_bytes: int = 0


class Gauges:
    def __init__(self, settings: Growth, processes: Processes) -> None:
        self.all: dict[tuple[str, str], Gauge] = {}
        self.latest: JobUsage | None = None
        self.headrooms: deque[tuple[float, Headroom]] = deque(maxlen=HEADROOMS_KEPT)
        self.bursts: dict[str, Bursts] = {}
        self.own_bytes: dict[int, int] = {}  # by pid, with no page counted twice
        self.written_bytes = 0
        self.fullest_gpu: Gpu | None = None
        self._settings, self._processes = settings, processes
        self._origins: dict[int, _Origin] = {}
        self._was_training = False

    def get(self, name: str, path: str = "") -> Gauge | None:
        return self.all.get((name, path))

    def feed(self, job_usage: JobUsage, spaces: list[Space], training: bool) -> None:
        held = [each for each in job_usage.processes if each.pid in self._processes.live]
        if not held:
            return
        if training and not self._was_training:
            self.all = {key: each for key, each in self.all.items() if each.name not in MEMORIES}
        self.latest, self._was_training = job_usage, training
        t, memory = job_usage.t, job_usage.memory
        private, shares = self._private(held)
        shared = {each.pid: each.shared_bytes for each in held}
        most_shared = max(shared.values())
        least = min(self._settings.from_bytes, SMALL_SHARE * memory.limit_bytes if memory else math.inf)
        room, limit = (memory.room_bytes, limit_name(memory)) if memory else (math.inf, None)
        if memory:
            self.headrooms.append((t, memory))
            of_all = replace(shares, supply=private + sum(shared.values()))
            self._add(t, "used", "bytes", -room, of_all, least, room, limit)
        self._count(t, held, job_usage.tasks)
        for space in spaces:
            self._fill(t, space, most_shared)
        if not training:
            return
        self._add(t, "private", "bytes", private, shares, least, room, limit)
        # A DataLoader's shared memory lies in /dev/shm. Anonymous mappings and pinned memory do not.
        shm = next((each for each in spaces if each.path == SHM and each.free_bytes < room), None)
        if shm and shm.total_bytes - shm.free_bytes >= IN_SHM_FROM * most_shared:
            room, limit = shm.free_bytes, f"{SHM} ({words.size(shm.total_bytes)})"
        shares = Shares(AmountsByPid(shared), supply=job_usage.machine_shared_bytes or 0)
        self._add(t, "shared", "bytes", most_shared, shares, least, room, limit)

    def feed_gpus(self, t: float, gpus: list[GpuHistory]) -> None:
        """The job's memory on the card with the least room. Without a figure of its own, only where it is alone."""
        known = [each for each in gpus if each.last.used_bytes is not None and each.last.total_bytes]
        if not known:
            return
        history = min(known, key=lambda each: (each.last.total_bytes or 0) - (each.last.used_bytes or 0))
        gpu = history.last
        own = {
            each.pid: each.memory_bytes
            for each in gpu.processes or ()
            if each.pid in history.own_pids and each.memory_bytes
        }
        if own or not history.neighbours():
            room, limit = (
                (gpu.total_bytes or 0) - (gpu.used_bytes or 0),
                f"the {words.size(gpu.total_bytes or 0)} of {gpu.title}",
            )
            by_pid = (
                own if history.is_proven else {each.pid: sum(own.values()) for each in self._processes.trainers()[:1]}
            )
            value = sum(own.values()) or gpu.used_bytes or 0
            self._add(t, "card", "bytes", value, Shares(by_pid), self._settings.from_bytes, room, limit)
            self.fullest_gpu = gpu

    def _private(self, held: list[ProcessUsage]) -> tuple[float, Shares]:
        origins, self._origins, self.own_bytes, copied = self._origins, {}, {}, 0
        for each in held:
            info, origin = self._processes.live[each.pid].info, origins.get(each.pid)
            if origin is None or origin.start_ticks != info.start_ticks:
                origin = _Origin(info.start_ticks, each.private_bytes)
            self._origins[each.pid] = origin
            self.own_bytes[each.pid] = each.private_bytes
            if info.forked and each.inherited_bytes is not None:
                if origin.inherited_bytes is None:
                    origin.inherited_bytes = each.inherited_bytes
                copied += origin.inherited_bytes - each.inherited_bytes
                self.own_bytes[each.pid] -= each.inherited_bytes
                # Forks are measured in turn. What each had copied by its first turn would add up to a ramp.
                self.own_bytes[each.pid] -= max(0, origin.private_bytes - origin.inherited_bytes)
            elif info.forked:
                self.own_bytes[each.pid] -= origin.private_bytes
            self.written_bytes += max(0, (each.written_bytes or 0) - origin.written_bytes)
            origin.written_bytes = each.written_bytes or origin.written_bytes
        reserved = sum(each.reserved_bytes for each in held)
        private = sum(self.own_bytes.values())
        return private, Shares(AmountsByPid(self.own_bytes), len(held), copied, reserved, private=private)

    def _count(self, t: float, held: list[ProcessUsage], tasks: tuple[str, int] | None) -> None:
        least = self._settings.from_count
        limit, room = tasks or (None, math.inf)
        self._add(t, "processes", "processes", len(held), Shares(processes=len(held)), least, room, limit)
        threads = {each.pid: each.threads for each in held}
        shares = Shares(AmountsByPid(threads), supply=sum(threads.values()))
        self._add(t, "threads", "threads", max(threads.values()), shares, least, room, limit)
        if files := AmountsByPid({each.pid: each.files for each in held if each.files is not None}):
            most = max(held, key=lambda each: each.files or 0)
            room = most.files_limit - (most.files or 0) if most.files_limit else math.inf
            limit = f"its limit of {most.files_limit} (`ulimit -n`)" if most.files_limit else None
            self._add(t, "descriptors", "descriptors", most.files or 0, Shares(files), least, room, limit)

    def _fill(self, t: float, space: Space, shared_bytes: float) -> None:
        path, used = space.path, space.total_bytes - space.free_bytes
        if path not in self.bursts and len(self.bursts) >= DISKS_KEPT:
            return
        shares = Shares(supply=self.written_bytes + shared_bytes)
        least = min(self._settings.from_bytes, SMALL_SHARE * space.total_bytes)
        limit = f"the {words.size(space.total_bytes)} of {path}"
        self._add(t, "disk", "bytes", used, shares, least, space.free_bytes, limit, path)
        self.bursts.setdefault(path, Bursts()).add(t, used, self.written_bytes)
        if space.total_inodes:
            least, limit = (
                min(INODES_FROM, SMALL_SHARE * space.total_inodes),
                f"the {space.total_inodes} inodes of {path}",
            )
            used = space.total_inodes - space.free_inodes
            self._add(t, "inodes", "inodes", used, shares, least, space.free_inodes, limit, path)

    def _add(
        self,
        t: float,
        name: str,
        unit: str,
        value: float,
        shares: Shares,
        least: float,
        room: float,
        limit: str | None,
        path: str = "",
    ) -> None:
        gauge = self.all.get((name, path)) or self.all.setdefault(
            (name, path), Gauge(name, unit, TrendSeries(least), path)
        )
        gauge.room, gauge.limit = room, limit
        gauge.series.add(t, value, shares)


def limit_name(memory: Headroom) -> str:
    size = words.size(memory.limit_bytes)
    return f"the machine's {size}" if memory.cgroup is None else f"the {size} limit of cgroup {memory.cgroup}"
