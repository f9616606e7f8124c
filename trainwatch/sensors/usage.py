"""What each process holds, and what is left under the limits. No read takes a lock that the job waits long for."""

import heapq
import math
import os
import re
from collections import deque
from collections.abc import Sequence

from msgspec.structs import replace

from trainwatch.model.records import JobUsage, ProcessInfo
from trainwatch.model.usage import Headroom, ProcessUsage
from trainwatch.sensors import procfs
from trainwatch.sensors.cgroups import Cgroups, read_text, refaulted_bytes, stalled_s, table_in
from trainwatch.sensors.cow_pages import CowPages

TIGHT_SHARE = 0.1  # with more left, thrashing is not worth looking for
FEW = 32  # with fewer threads or processes, their limits are not worth reading
WORKERS_IN_A_READ = 16
# With hundreds of workers, more are read at a time, so that each has its turn within this many reads.
READS_IN_A_ROUND = 8
READS_IN_A_ROUND_OF_PAGE_MAPS = 64
FAST_GROWTH_BYTES = 16 << 20  # between two readings of a worker

_STATUS = re.compile(rb"\n(RssAnon|RssShmem|VmData|VmSwap|Threads):\s*(\d+)")


class _Fork:
    def __init__(self, pid: int) -> None:
        self.pages = CowPages(pid)
        self.inherited_bytes: int | None = None
        self.is_unreadable = False


class UsageReader:
    def __init__(self) -> None:
        self._forks: dict[tuple[int, int], _Fork] = {}
        self._turns: deque[tuple[int, int]] = deque()
        self._latest: dict[tuple[int, int], ProcessUsage | None] = {}  # the oldest reading first
        self._gains: dict[tuple[int, int], int] = {}  # of those that grew fast at their last reading

    def read(self, processes: Sequence[ProcessInfo], cgroups: Cgroups | None) -> JobUsage:
        self._measure_some_forks(processes)
        job_usage = JobUsage(self._held_by(processes))
        meminfo = procfs.read("meminfo", 4096)
        job_usage.memory = machine_headroom(meminfo, reclaimable_in_zfs(procfs.read("spl/kstat/zfs/arcstats")))
        job_usage.machine_shared_bytes = _bytes(meminfo, b"Shmem")
        if job_usage.memory is None:
            job_usage.unseen.append("the machine's free memory: /proc/meminfo does not give it")
        if cgroups:
            job_usage.memory, unseen = cgroups.headroom(job_usage.memory)
            job_usage.unseen += [*cgroups.unseen, *unseen]
        if any(each.is_unreadable for each in self._forks.values()):
            job_usage.unseen.append("the pages that forked workers copy: their pagemap cannot be read")
        if (workers := sum(map(is_worker, processes))) > WORKERS_IN_A_READ:
            in_turn = f"of {workers}, {_workers_in_a_read(workers)} are read at a time"
            job_usage.unseen.append(f"the very latest memory of each worker: {in_turn}")
        if (tasks := sum(each.threads for each in job_usage.processes)) > FEW:
            job_usage.tasks = _tasks_left(processes[0].pid, tasks, cgroups)
        return job_usage

    def _measure_some_forks(self, processes: Sequence[ProcessInfo]) -> None:
        keys = [(each.pid, each.start_ticks) for each in processes if each.forked and each.python]
        self._forks = {key: self._forks.get(key) or _Fork(key[0]) for key in keys}
        self._turns = deque(key for key in self._turns if key in self._forks) or deque(keys)
        for _ in range(min(len(self._turns), math.ceil(len(keys) / READS_IN_A_ROUND_OF_PAGE_MAPS))):
            fork = self._forks[self._turns.popleft()]
            inherited = fork.pages.measure()
            fork.is_unreadable = inherited is None and fork.inherited_bytes is None
            fork.inherited_bytes = fork.inherited_bytes if inherited is None else inherited

    def _held_by(self, processes: Sequence[ProcessInfo]) -> list[ProcessUsage]:
        """Of many workers, each is read in its turn, and keeps its last reading until then.

        Those that grow fast are read every time. Otherwise their growth would look like jumps, which are no leak.
        """
        living = {(each.pid, each.start_ticks): each for each in processes}
        earlier = [key for key in self._latest if key in living and is_worker(living[key])]
        growing = heapq.nlargest(WORKERS_IN_A_READ, self._gains, key=self._gains.__getitem__)
        kept = {key: self._latest[key] for key in earlier[_workers_in_a_read(len(earlier)) :] if key not in growing}
        fresh = {key: self._held(each) for key, each in living.items() if key not in kept}
        self._gains = {
            key: gain
            for key, held in fresh.items()
            if held and (before := self._latest.get(key)) and is_worker(living[key])
            if (gain := held.private_bytes - before.private_bytes) >= FAST_GROWTH_BYTES
        }
        self._latest = kept | fresh
        return [held for key in living if (held := self._latest[key])]

    def _held(self, process: ProcessInfo) -> ProcessUsage | None:
        pid = process.pid
        status = {name: int(value) for name, value in _STATUS.findall(procfs.read(f"{pid}/status"))}
        if b"RssAnon" not in status:
            return None
        fork, files = self._forks.get((pid, process.start_ticks)), procfs.count_descriptors(pid)
        return ProcessUsage(
            pid,
            private_bytes=(status[b"RssAnon"] + status.get(b"VmSwap", 0)) * 1024,
            shared_bytes=status.get(b"RssShmem", 0) * 1024,
            reserved_bytes=status.get(b"VmData", 0) * 1024,
            threads=status.get(b"Threads", 1),
            files=files,
            files_limit=procfs.limit(pid, b"open files") if (files or 0) > FEW else None,
            written_bytes=procfs.number(procfs.read_line(f"{pid}/io"), b"wchar"),
            inherited_bytes=fork.inherited_bytes if fork else None,
        )


def is_worker(process: ProcessInfo) -> bool:
    return process.forked or process.name == "pt_data_worker"


def _workers_in_a_read(workers: int) -> int:
    return max(WORKERS_IN_A_READ, math.ceil(workers / READS_IN_A_ROUND))


def reclaimable_in_zfs(arcstats: bytes) -> int:
    """ZFS has a cache of its own, which shrinks under pressure but is no part of MemAvailable."""
    sizes = {name: int(size) for name, size in re.findall(rb"^(size|c_min) +\d+ +(\d+)$", arcstats, re.MULTILINE)}
    return max(0, sizes.get(b"size", 0) - sizes.get(b"c_min", 0))


def machine_headroom(meminfo: bytes, reclaimable_bytes: int = 0) -> Headroom | None:
    total, available = _bytes(meminfo, b"MemTotal"), _bytes(meminfo, b"MemAvailable")
    if total is None or available is None:
        return None
    available = min(total, available + reclaimable_bytes)
    memory = Headroom(
        None, total, available, _bytes(meminfo, b"SwapFree"), stalled_s(read_text("/proc/pressure/memory"))
    )
    if available > TIGHT_SHARE * total:
        return memory
    refaulted = refaulted_bytes(table_in(read_text("/proc/vmstat")))
    return replace(memory, io_stalled_s=stalled_s(read_text("/proc/pressure/io")), refaulted_bytes=refaulted)


def _bytes(meminfo: bytes, name: bytes) -> int | None:
    kibibytes = procfs.number(meminfo, name)
    return None if kibibytes is None else kibibytes * 1024


def _tasks_left(pid: int, tasks: int, cgroups: Cgroups | None) -> tuple[str, int] | None:
    limits = {
        "`ulimit -u`": procfs.limit(pid, b"processes") if os.geteuid() else None,
        "kernel.threads-max": int(procfs.read("sys/kernel/threads-max") or 0),
        "kernel.pid_max": int(procfs.read("sys/kernel/pid_max") or 0),
    }
    left = {name: limit - tasks for name, limit in limits.items() if limit}
    if cgroups and (in_cgroup := cgroups.tasks_left()) is not None:
        left["the cgroup's pids.max"] = in_cgroup
    return min(left.items(), key=lambda each: each[1], default=None)
