"""Follows every quantity that can grow towards a limit: memory, processes, threads, file descriptors and disks."""

import math
from collections import deque
from collections.abc import Mapping
from dataclasses import dataclass
from enum import IntEnum, auto
from typing import Literal, NamedTuple

from msgspec import Struct
from msgspec.structs import replace

from trainwatch.config.settings import Growth
from trainwatch.history.amounts import AmountsByPid
from trainwatch.history.bursts import Bursts
from trainwatch.history.gpu_memory import GpuMemoryReading
from trainwatch.history.processes import Processes
from trainwatch.history.trend import Trend, TrendSeries
from trainwatch.model import words
from trainwatch.model.records import JobUsage, Space
from trainwatch.model.usage import Headroom, ProcessUsage

SHM = "/dev/shm"

# These values are our choices.
HEADROOMS_KEPT = 8  # More readings would average out a longer spike, and show thrashing later.
DISKS_KEPT = 64  # This bounds our own memory if the job writes to ever new file systems.
# Under a small limit, the usual threshold would be most of it. So growth by this share of the limit counts too.
SMALLEST_SHARE_OF_LIMIT = 0.05
SMALLEST_INODE_GROWTH = 1000  # Fewer new files than this are ordinary logs and checkpoints.
# The size of /dev/shm is the limit only if its use rises by at least this share of the job's shared memory's rise.
SMALLEST_SHARE_IN_SHM = 0.5

Unit = Literal["bytes", "processes", "threads", "descriptors", "inodes"]  # It is stored, as `Forecast.unit`.


class GaugeName(IntEnum):
    """Says what a gauge measures."""

    PRIVATE_MEMORY = auto()  # This is the sum over the job's processes.
    SHARED_MEMORY = auto()  # This is the most that one process maps.
    USED_MEMORY = auto()  # This is what all programs use under the job's memory limit.
    GPU_MEMORY = auto()  # This is the driver's figure, which includes a framework's cache.
    TENSOR_MEMORY = auto()  # This is what torch has allocated on a GPU.
    PROCESSES = auto()
    THREADS = auto()  # This is the most that one process has.
    DESCRIPTORS = auto()  # This is the most that one process has.
    DISK_SPACE = auto()
    INODES = auto()


class Traits(NamedTuple):
    """Says how the growth of one sort of gauge is to be judged."""

    unit: Unit
    is_job_only: bool = False
    """Only the job can make it grow. For other gauges, `Breakdown.cross_check` decides whose growth it is."""
    is_memory: bool = False
    """It measures or takes memory, so it is normal that start-up and evaluations add to it."""
    is_on_gpu: bool = False
    includes_private_memory: bool = False
    needs_own_growth: bool = False
    """It also rises when the job touches what was already there, which is no growth."""
    needs_training: bool = False
    """Its growth counts only while the job trains."""
    has_joint_limit: bool = False
    """It follows one process, but the limit is on the sum of all, which is in `Breakdown.cross_check`."""


_TRAITS = {
    GaugeName.PRIVATE_MEMORY: Traits("bytes", is_job_only=True, is_memory=True, includes_private_memory=True),
    GaugeName.SHARED_MEMORY: Traits("bytes", is_memory=True, needs_own_growth=True),
    GaugeName.USED_MEMORY: Traits("bytes", is_memory=True, includes_private_memory=True),
    GaugeName.GPU_MEMORY: Traits("bytes", is_job_only=True, is_memory=True, is_on_gpu=True),
    GaugeName.TENSOR_MEMORY: Traits("bytes", is_job_only=True, is_memory=True, is_on_gpu=True),
    GaugeName.PROCESSES: Traits("processes", is_job_only=True, is_memory=True, needs_training=True),
    GaugeName.THREADS: Traits("threads", is_job_only=True, has_joint_limit=True),
    GaugeName.DESCRIPTORS: Traits("descriptors", is_job_only=True),
    GaugeName.DISK_SPACE: Traits("bytes"),
    GaugeName.INODES: Traits("inodes"),
}

GaugeKey = tuple[GaugeName, str]  # The text is the path of a file system, or empty.


class Breakdown(Struct, frozen=True):
    """Says what one reading of a gauge was made of."""

    by_pid: Mapping[int, float] = {}
    process_count: int = 0
    copied_bytes: float = 0.0  # Forked processes have copied this much of their parents' memory.
    reserved_bytes: float = 0.0  # This much private memory is allocated, touched or not. On a GPU it is torch's pool.
    shm_bytes: float = 0.0  # This much of /dev/shm is in use.
    private_bytes: float = 0.0
    cross_check: float = 0.0  # This second measurement rises too if the growth is real and the job's own.


@dataclass
class Gauge:
    """Holds the readings of one quantity, and how far it is from its limit."""

    name: GaugeName
    series: TrendSeries[Breakdown]
    path: str = ""  # Only the gauges of a file system have one.
    room: float = math.inf
    limit: str | None = None  # This names the limit for the user.
    gpu_uuid: str | None = None  # This is the GPU of the latest reading, if NVML lists it.

    @property
    def traits(self) -> Traits:
        return _TRAITS[self.name]

    @property
    def unit(self) -> Unit:
        return self.traits.unit


class _Limit(NamedTuple):
    room: float = math.inf
    name: str | None = None


@dataclass(slots=True)
class _Origin:
    """Holds the first readings of a process. What a forked process began with belongs to its parent."""

    start_ticks: int
    private_bytes: int
    inherited_bytes: int | None = None
    written_bytes: int = 0  # Unlike the others, this is the latest reading.


class Gauges:
    """Turns the readings of the job's usage, of its file systems and of its GPUs into gauges."""

    def __init__(self, settings: Growth, processes: Processes) -> None:
        self.all: dict[GaugeKey, Gauge] = {}
        self.latest: JobUsage | None = None
        self.headrooms: deque[tuple[float, Headroom]] = deque(maxlen=HEADROOMS_KEPT)
        self.bursts: dict[str, Bursts] = {}
        self.own_bytes: dict[int, int] = {}  # This is the private memory by pid, with no page counted twice.
        self.job_bytes = 0  # The job holds this much under the memory limit.
        self._settings, self._processes = settings, processes
        self._origins: dict[int, _Origin] = {}
        self._written_bytes = 0
        self._was_training = False

    def get(self, name: GaugeName, path: str = "") -> Gauge | None:
        return self.all.get((name, path))

    def feed(self, job_usage: JobUsage, spaces: list[Space], training: bool, unified_bytes: int = 0) -> None:
        """Adds a reading to every gauge except those of the GPU.

        `unified_bytes` is the job's memory on GPUs that take it from the machine's.
        """
        usages = [usage for usage in job_usage.processes if usage.pid in self._processes.live]
        # A job that has ended leaves its last reading in place. One that cannot be read still fills disks.
        if not usages and (self._origins or not self._processes.live):
            return
        if training and not self._was_training:
            # The memory that start-up took is no growth.
            self.all = {key: gauge for key, gauge in self.all.items() if not gauge.traits.is_memory}
        self.latest, self._was_training = job_usage, training
        t, memory = job_usage.t, job_usage.memory
        private = self._account_for(usages)
        shared = {usage.pid: usage.shared_bytes for usage in usages}
        limit = _Limit(memory.room_bytes, limit_name(memory)) if memory else _Limit()
        least = self._least_bytes(memory.limit_bytes if memory else math.inf)
        # The processes map much the same shared memory, so that is counted once.
        most_shared = max(shared.values(), default=0)
        # The driver's allocations are in no process's RSS, and are charged to no cgroup.
        on_gpus = unified_bytes if memory and memory.cgroup is None else 0
        self.job_bytes = sum(self.own_bytes.values()) + most_shared + on_gpus
        if memory:
            self.headrooms.append((t, memory))
            of_job = replace(private, cross_check=private.private_bytes + sum(shared.values()) + on_gpus)
            # Only the rise matters, so the fall of the free memory stands for it.
            self._gauge(GaugeName.USED_MEMORY, least, limit).series.add(t, -memory.room_bytes, of_job)
        if usages:
            self._add_counts(t, usages, job_usage.tasks)
        for space in spaces:
            self._add_file_system(t, space, most_shared)
        if training and usages:
            self._gauge(GaugeName.PRIVATE_MEMORY, least, limit).series.add(t, private.private_bytes, private)
            shm = next((space for space in spaces if space.path == SHM), None)
            shm_bytes = shm.total_bytes - shm.free_bytes if shm else 0
            breakdown = Breakdown(
                AmountsByPid(shared), shm_bytes=shm_bytes, cross_check=job_usage.machine_shared_bytes or 0
            )
            self._add_shared_memory(t, most_shared, breakdown, least, limit, shm)

    def feed_gpu(self, t: float, reading: GpuMemoryReading | None) -> None:
        """Adds a reading of the job's memory on the GPU that has the least free."""
        if reading is None:
            return
        name = GaugeName.TENSOR_MEMORY if reading.is_of_tensors else GaugeName.GPU_MEMORY
        gauge = self._gauge(name, self._settings.from_bytes, _Limit(reading.room_bytes, reading.limit))
        gauge.series.add(t, reading.used_bytes, Breakdown(reading.by_pid, reserved_bytes=reading.reserved_bytes))
        gauge.gpu_uuid = reading.uuid

    def _add_shared_memory(
        self, t: float, shared_bytes: int, breakdown: Breakdown, least: float, limit: _Limit, shm: Space | None
    ) -> None:
        """A DataLoader's shared memory lies in /dev/shm, but anonymous mappings and pinned memory do not."""
        gauge = self._gauge(GaugeName.SHARED_MEMORY, least, limit)
        gauge.series.add(t, shared_bytes, breakdown)
        if shm and shm.free_bytes < limit.room and any(map(_rises_in_shm, gauge.series.trends())):
            gauge.room, gauge.limit = shm.free_bytes, f"{SHM} ({words.size(shm.total_bytes)})"

    def _account_for(self, usages: list[ProcessUsage]) -> Breakdown:
        """Updates what each process holds and has written, and returns the breakdown of the private memory."""
        earlier_origins = self._origins
        self._origins, self.own_bytes = {}, {}
        copied_bytes = 0
        for usage in usages:
            info, origin = self._processes.live[usage.pid].info, earlier_origins.get(usage.pid)
            if origin is None or origin.start_ticks != info.start_ticks:
                origin = _Origin(info.start_ticks, usage.private_bytes)
            self._origins[usage.pid] = origin
            own_bytes = usage.private_bytes
            if info.forked and usage.inherited_bytes is not None:
                if origin.inherited_bytes is None:
                    origin.inherited_bytes = usage.inherited_bytes
                copied_bytes += origin.inherited_bytes - usage.inherited_bytes
                # Forks are measured one after another. What each had copied before that would add up to a false rise.
                copied_before = max(0, origin.private_bytes - origin.inherited_bytes)
                own_bytes -= usage.inherited_bytes + copied_before
            elif info.forked:
                own_bytes -= origin.private_bytes
            self.own_bytes[usage.pid] = own_bytes
            if usage.written_bytes and usage.written_bytes != origin.written_bytes:
                self._written_bytes += max(0, usage.written_bytes - origin.written_bytes)
                origin.written_bytes = usage.written_bytes
        return Breakdown(
            AmountsByPid(self.own_bytes),
            process_count=len(usages),
            copied_bytes=copied_bytes,
            reserved_bytes=sum(usage.reserved_bytes for usage in usages),
            private_bytes=sum(self.own_bytes.values()),
        )

    def _add_counts(self, t: float, usages: list[ProcessUsage], tasks: tuple[str, int] | None) -> None:
        least = self._settings.from_count
        limit = _Limit(name=tasks[0], room=tasks[1]) if tasks else _Limit()
        self._gauge(GaugeName.PROCESSES, least, limit).series.add(t, len(usages), Breakdown(process_count=len(usages)))

        threads = {usage.pid: usage.threads for usage in usages}
        breakdown = Breakdown(AmountsByPid(threads), len(usages), cross_check=sum(threads.values()))
        self._gauge(GaugeName.THREADS, least, limit).series.add(t, max(threads.values()), breakdown)

        if descriptors := {usage.pid: usage.files for usage in usages if usage.files is not None}:
            most = max(descriptors.values())
            fullest = next(usage for usage in usages if (usage.files or 0) == most)
            gauge = self._gauge(GaugeName.DESCRIPTORS, least, _limit_of_descriptors(fullest))
            gauge.series.add(t, most, Breakdown(AmountsByPid(descriptors), len(usages)))

    def _add_file_system(self, t: float, space: Space, shared_bytes: float) -> None:
        path, used_bytes = space.path, space.total_bytes - space.free_bytes
        if path not in self.bursts:
            if len(self.bursts) >= DISKS_KEPT:
                return
            self.bursts[path] = Bursts()
        self.bursts[path].add(t, used_bytes, self._written_bytes)
        breakdown = Breakdown(cross_check=self._written_bytes + shared_bytes)
        limit = _Limit(space.free_bytes, f"the {words.size(space.total_bytes)} of {path}")
        gauge = self._gauge(GaugeName.DISK_SPACE, self._least_bytes(space.total_bytes), limit, path)
        gauge.series.add(t, used_bytes, breakdown)
        if space.total_inodes:
            least = min(SMALLEST_INODE_GROWTH, SMALLEST_SHARE_OF_LIMIT * space.total_inodes)
            limit = _Limit(space.free_inodes, f"the {space.total_inodes} inodes of {path}")
            gauge = self._gauge(GaugeName.INODES, least, limit, path)
            gauge.series.add(t, space.total_inodes - space.free_inodes, breakdown)

    def _least_bytes(self, limit_bytes: float) -> float:
        return min(self._settings.from_bytes, SMALLEST_SHARE_OF_LIMIT * limit_bytes)

    def _gauge(self, name: GaugeName, least: float, limit: _Limit, path: str = "") -> Gauge:
        """Returns the gauge with its limit updated. A new gauge ignores any rise of less than `least`."""
        gauge = self.get(name, path)
        if gauge is None:
            gauge = self.all[name, path] = Gauge(name, TrendSeries(least), path)
        gauge.room, gauge.limit = limit
        return gauge


def limit_name(memory: Headroom) -> str:
    """Returns the memory limit in words, such as "the machine's 32.0 GB"."""
    size = words.size(memory.limit_bytes)
    return f"the machine's {size}" if memory.cgroup is None else f"the {size} limit of cgroup {memory.cgroup}"


def _rises_in_shm(trend: Trend[Breakdown]) -> bool:
    return trend.last.detail.shm_bytes - trend.first.detail.shm_bytes >= SMALLEST_SHARE_IN_SHM * trend.rise


def _limit_of_descriptors(usage: ProcessUsage) -> _Limit:
    if not usage.files_limit:
        return _Limit()
    return _Limit(usage.files_limit - (usage.files or 0), f"the limit of {usage.files_limit} (`ulimit -n`)")
