"""Reads how long the kernel has made the job wait for a core, its CPU quota, memory and storage."""

from collections import defaultdict
from collections.abc import Sequence

from trainwatch.model.records import Delays, ProcessInfo
from trainwatch.model.step_stats import Delay
from trainwatch.sensors import procfs
from trainwatch.sensors.cgroups import Cgroups, read_text, refaulted_bytes, stalled_s, table_in
from trainwatch.sensors.usage import is_worker

WORKERS_READ = 16  # This is shared among all ranks. It trades the cost of a read against the accuracy of the mean.


def read_delays(processes: Sequence[ProcessInfo], cgroups: Cgroups | None) -> Delays:
    """Returns running totals, from the job's cgroup where it has them, and otherwise for the whole machine."""
    pythons = [process for process in processes if process.python] or processes
    delays = Delays([delay for process in worth_reading(pythons) if (delay := _delay(process.pid))])
    if cgroups:
        delays.quota_cores, delays.throttled_s = cgroups.cpu_quota()
        delays.memory_s = cgroups.pressure_s("memory")
    delays.memory_is_ours = delays.memory_s is not None
    if delays.memory_s is None:
        delays.memory_s = stalled_s(procfs.read("pressure/memory").decode(), "some")
    own = cgroups.memory[0].table("memory.stat") if cgroups and cgroups.memory else {}
    delays.refaulted_bytes = refaulted_bytes(own or table_in(read_text("/proc/vmstat")))
    delays.stolen_ticks, delays.busy_ticks = _stolen_and_busy_ticks()
    return delays


def _stolen_and_busy_ticks() -> tuple[int, int]:
    """Returns the CPU time that the hypervisor took, and all CPU time that was not idle, from /proc/stat."""
    columns = procfs.read("stat", procfs.FIRST_LINES_BYTES).partition(b"\n")[0].split()[1:]
    if len(columns) < 8:
        return 0, 0
    user, nice, system, _idle, _iowait, irq, softirq, steal = map(int, columns[:8])
    return steal, user + nice + system + irq + softirq + steal


def worth_reading(processes: Sequence[ProcessInfo]) -> list[ProcessInfo]:
    """Returns every rank, since any may be the slow one, and a few workers of each, since only their mean counts."""
    chosen, workers_of = [], defaultdict(list)
    parents = {process.parent for process in processes}
    for process in processes:
        if is_worker(process) and process.pid not in parents:
            workers_of[process.parent].append(process)
        else:
            chosen.append(process)
    for workers in workers_of.values():
        chosen += workers[: max(1, WORKERS_READ // len(workers_of))]
    return chosen


def _delay(pid: int) -> Delay | None:
    stat = procfs.stat_of(pid)
    if stat is None:
        return None
    # The columns are the nanoseconds on a CPU and in the run queue. Zeros mean that the kernel does not count them.
    schedstat = procfs.read_line(f"{pid}/schedstat").split()
    queued_s = round(int(schedstat[1]) / 1e9, 3) if len(schedstat) > 1 and int(schedstat[0]) else None
    return Delay(pid, queued_s, stat.major_faults, procfs.number(procfs.read_line(f"{pid}/io"), b"read_bytes"))
