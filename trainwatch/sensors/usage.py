"""Reads what each process holds, and what is left under the limits. No read makes the job wait long for a lock."""

import heapq
import math
import os
import re
from collections import deque
from collections.abc import Sequence

from msgspec.structs import replace

from trainwatch.ecosystem.processes import is_loader_worker
from trainwatch.model.records import JobUsage, ProcessInfo
from trainwatch.model.usage import Headroom, ProcessUsage
from trainwatch.sensors import procfs
from trainwatch.sensors.anonymous_pages import AnonymousPages
from trainwatch.sensors.cgroups import Cgroups, read_text, refaulted_bytes, stalled_s, table_in
from trainwatch.sensors.cow_pages import CowPages

LOW_MEMORY_SHARE = 0.1  # With more memory free, thrashing is unlikely, and its counters are not read.
READ_LIMITS_ABOVE = 32  # With fewer open files or threads, no usual limit is near, and the limits are not read.
WORKERS_PER_READ = 16  # This bounds the cost of a read in a large job.
# With hundreds of workers, more are read at a time, so that each has its turn within this many reads.
READS_PER_ROUND = 8
READS_PER_PAGE_MAP_ROUND = 64  # A page map costs far more to read, so its round is longer.
# After a fork that has copied less than this since its last turn, the next one's turn comes that many reads later.
NOTABLE_COPY_BYTES, READS_SKIPPED_WHILE_NONE_COPIES = 256 << 10, 3
FAST_GROWTH_BYTES = 16 << 20  # A worker that gains this much between two readings is read every time.
MEMINFO_BYTES = 4096

_STATUS = re.compile(rb"\n(VmRSS|RssAnon|RssShmem|VmData|VmSwap|Threads):\s*(\d+)")

ProcessKey = tuple[int, int]  # This is a pid and its start time, because pids are reused.


class _Fork:
    def __init__(self, pid: int) -> None:
        self.pages = CowPages(pid)
        self.inherited_bytes: int | None = None
        self.is_unreadable = False


class UsageReader:
    """Reads the memory, descriptors and threads of the job's processes."""

    def __init__(self) -> None:
        self._forks: dict[ProcessKey, _Fork] = {}
        self._unmeasured: deque[ProcessKey] = deque()
        self._reads_to_skip = 0
        self._anonymous: dict[ProcessKey, AnonymousPages] = {}  # It is used only where the status has no RssAnon.
        self._latest: dict[ProcessKey, ProcessUsage | None] = {}  # The oldest reading comes first.
        self._gains: dict[ProcessKey, int] = {}  # These workers grew fast at their last reading.

    def read(self, processes: Sequence[ProcessInfo], cgroups: Cgroups | None) -> JobUsage:
        self._measure_some_forks(processes)
        job_usage = JobUsage(self._usage_of_all(processes))
        meminfo = procfs.read("meminfo", MEMINFO_BYTES)
        job_usage.memory = machine_headroom(meminfo, reclaimable_in_zfs(procfs.read("spl/kstat/zfs/arcstats")))
        job_usage.machine_shared_bytes = _bytes(meminfo, b"Shmem")
        if job_usage.memory is None:
            job_usage.unseen.append("the machine's free memory: /proc/meminfo does not give it")
        if cgroups:
            job_usage.memory, unseen = cgroups.headroom(job_usage.memory)
            job_usage.unseen += [*cgroups.unseen, *unseen]
        if self._anonymous:
            job_usage.unseen.append("each process's shared memory: this kernel does not count it")
        if any(fork.is_unreadable for fork in self._forks.values()):
            job_usage.unseen.append("the pages that forked workers copy: their pagemap cannot be read")
        if (workers := sum(map(is_worker, processes))) > WORKERS_PER_READ:
            in_turn = f"of {workers}, {_workers_per_read(workers)} are read at a time"
            job_usage.unseen.append(f"the current memory of every worker: {in_turn}")
        if (tasks := sum(usage.threads for usage in job_usage.processes)) > READ_LIMITS_ABOVE:
            job_usage.tasks = _tasks_left(processes[0].pid, tasks, cgroups)
        return job_usage

    def _measure_some_forks(self, processes: Sequence[ProcessInfo]) -> None:
        """Measures how much memory the next few forked processes still share with their parent."""
        keys = [(process.pid, process.start_ticks) for process in processes if process.forked and process.python]
        if self._forks.keys() != set(keys):
            self._forks = {key: self._forks.get(key) or _Fork(key[0]) for key in keys}
            self._reads_to_skip = 0
        self._unmeasured = deque(key for key in self._unmeasured if key in self._forks) or deque(keys)
        if self._reads_to_skip:
            self._reads_to_skip -= 1
            return
        self._reads_to_skip = READS_SKIPPED_WHILE_NONE_COPIES if keys else 0
        for _ in range(min(len(self._unmeasured), math.ceil(len(keys) / READS_PER_PAGE_MAP_ROUND))):
            fork = self._forks[self._unmeasured.popleft()]
            inherited = fork.pages.measure()
            if fork.inherited_bytes is None or fork.inherited_bytes - (inherited or 0) >= NOTABLE_COPY_BYTES:
                self._reads_to_skip = 0
            fork.is_unreadable = inherited is None and fork.inherited_bytes is None
            fork.inherited_bytes = fork.inherited_bytes if inherited is None else inherited

    def _usage_of_all(self, processes: Sequence[ProcessInfo]) -> list[ProcessUsage]:
        """Reads all processes, except that many workers take turns and keep their last reading in between.

        A worker that grows fast is read every time. Otherwise its growth would look like jumps, and not like a leak.
        """
        living = {(process.pid, process.start_ticks): process for process in processes}
        self._anonymous = {key: pages for key, pages in self._anonymous.items() if key in living}
        known_workers = [key for key in self._latest if key in living and is_worker(living[key])]
        not_in_turn = known_workers[_workers_per_read(len(known_workers)) :]
        growing = heapq.nlargest(WORKERS_PER_READ, self._gains, key=self._gains.__getitem__)
        kept = {key: self._latest[key] for key in not_in_turn if key not in growing}
        fresh = {key: self._usage_of(process) for key, process in living.items() if key not in kept}
        self._gains = {}
        for key, usage in fresh.items():
            before = self._latest.get(key)
            gain_bytes = usage.private_bytes - before.private_bytes if usage and before else 0
            if gain_bytes >= FAST_GROWTH_BYTES and is_worker(living[key]):
                self._gains[key] = gain_bytes
        self._latest = kept | fresh
        return [usage for key in living if (usage := self._latest[key])]

    def _usage_of(self, process: ProcessInfo) -> ProcessUsage | None:
        pid = process.pid
        status = {name: int(value) for name, value in _STATUS.findall(procfs.read(f"{pid}/status"))}
        key = (pid, process.start_ticks)
        anonymous_bytes = self._anonymous_bytes(key, status)
        if anonymous_bytes is None:
            return None
        fork = self._forks.get(key)
        files, before = procfs.count_descriptors(pid), self._latest.get(key)
        if before and before.files == files:  # The limit matters only to a count that changes.
            files_limit = before.files_limit
        else:
            files_limit = procfs.limit(pid, b"open files") if (files or 0) > READ_LIMITS_ABOVE else None
        return ProcessUsage(
            pid,
            private_bytes=anonymous_bytes + status.get(b"VmSwap", 0) * 1024,
            shared_bytes=status.get(b"RssShmem", 0) * 1024,
            reserved_bytes=status.get(b"VmData", 0) * 1024,
            threads=status.get(b"Threads", 1),
            files=files,
            files_limit=files_limit,
            written_bytes=procfs.number(procfs.read_line(f"{pid}/io"), b"wchar"),
            inherited_bytes=fork.inherited_bytes if fork else None,
        )

    def _anonymous_bytes(self, key: ProcessKey, status: dict[bytes, int]) -> int | None:
        if b"RssAnon" in status:
            return status[b"RssAnon"] * 1024
        if not status.get(b"VmRSS"):  # The process has ended.
            return None
        return self._anonymous.setdefault(key, AnonymousPages(key[0])).measure(status[b"VmRSS"] * 1024)


def is_worker(process: ProcessInfo) -> bool:
    return process.forked or is_loader_worker(process.name)


def _workers_per_read(workers: int) -> int:
    return max(WORKERS_PER_READ, math.ceil(workers / READS_PER_ROUND))


def reclaimable_in_zfs(arcstats: bytes) -> int:
    """Returns how far ZFS's cache can shrink. It does so under pressure, but MemAvailable leaves it out."""
    sizes = {name: int(size) for name, size in re.findall(rb"^(size|c_min) +\d+ +(\d+)$", arcstats, re.MULTILINE)}
    return max(0, sizes.get(b"size", 0) - sizes.get(b"c_min", 0))


def machine_headroom(meminfo: bytes, reclaimable_bytes: int = 0) -> Headroom | None:
    """Returns the whole machine's free memory, given the text of /proc/meminfo."""
    total, available = _bytes(meminfo, b"MemTotal"), _bytes(meminfo, b"MemAvailable")
    if total is None or available is None:
        return None
    available = min(total, available + reclaimable_bytes)
    memory = Headroom(
        None, total, available, _bytes(meminfo, b"SwapFree"), stalled_s(read_text("/proc/pressure/memory"))
    )
    if available > LOW_MEMORY_SHARE * total:
        return memory
    refaulted = refaulted_bytes(table_in(read_text("/proc/vmstat")))
    return replace(memory, io_stalled_s=stalled_s(read_text("/proc/pressure/io")), refaulted_bytes=refaulted)


def _bytes(meminfo: bytes, name: bytes) -> int | None:
    kibibytes = procfs.number(meminfo, name)
    return None if kibibytes is None else kibibytes * 1024


def _tasks_left(pid: int, tasks: int, cgroups: Cgroups | None) -> tuple[str, int] | None:
    """Returns the name of the nearest limit on threads and processes, and how many more it allows."""
    limits = {
        "`ulimit -u`": procfs.limit(pid, b"processes") if os.geteuid() else None,
        "kernel.threads-max": int(procfs.read("sys/kernel/threads-max") or 0),
        "kernel.pid_max": int(procfs.read("sys/kernel/pid_max") or 0),
    }
    left = {name: limit - tasks for name, limit in limits.items() if limit}
    if cgroups and (in_cgroup := cgroups.tasks_left()) is not None:
        left["the cgroup's pids.max"] = in_cgroup
    return min(left.items(), key=lambda name_and_count: name_and_count[1], default=None)
