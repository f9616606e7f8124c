"""What the kernel has made the job wait for: a core, its CPU quota, memory and storage."""

from collections import defaultdict
from collections.abc import Sequence

from trainwatch.model.records import Delays, ProcessInfo
from trainwatch.model.step_stats import Delay
from trainwatch.sensors import procfs
from trainwatch.sensors.cgroups import Cgroups, read_text, refaulted_bytes, stalled_s, table_in
from trainwatch.sensors.usage import is_worker

WORKERS_READ = 16


def read_delays(processes: Sequence[ProcessInfo], cgroups: Cgroups | None) -> Delays:
    pythons = [each for each in processes if each.python] or processes
    delays = Delays([delay for each in worth_reading(pythons) if (delay := _delay(each.pid))])
    if cgroups:
        delays.quota_cores, delays.throttled_s = cgroups.cpu_quota()
        delays.memory_s = cgroups.pressure_s("memory")
    delays.memory_is_ours = delays.memory_s is not None
    if delays.memory_s is None:
        delays.memory_s = stalled_s(procfs.read("pressure/memory").decode(), "some")
    own = cgroups.memory[0].table("memory.stat") if cgroups and cgroups.memory else {}
    delays.refaulted_bytes = refaulted_bytes(own or table_in(read_text("/proc/vmstat")))
    times = procfs.read("stat", 256).partition(b"\n")[0].split()
    if len(times) > 8 and (passed := sum(map(int, times[1:9]))):
        delays.stolen_ticks, delays.busy_ticks = int(times[8]), passed - int(times[4]) - int(times[5])
    return delays


def worth_reading(processes: Sequence[ProcessInfo]) -> list[ProcessInfo]:
    """Any rank may be the slow one, so all are read. Workers count only by their mean, so a few of each will do."""
    chosen, workers_of = [], defaultdict(list)
    parents = {each.parent for each in processes}
    for each in processes:
        if is_worker(each) and each.pid not in parents:
            workers_of[each.parent].append(each)
        else:
            chosen.append(each)
    for workers in workers_of.values():
        chosen += workers[: max(1, WORKERS_READ // len(workers_of))]
    return chosen


def _delay(pid: int) -> Delay | None:
    stat, schedule = procfs.stat_of(pid), procfs.read_line(f"{pid}/schedstat").split()
    queued_s = round(int(schedule[1]) / 1e9, 3) if len(schedule) > 1 and int(schedule[0]) else None
    return stat and Delay(pid, queued_s, stat.major_faults, procfs.number(procfs.read_line(f"{pid}/io"), b"read_bytes"))
