"""Sums what the job used and waited for, so that any stretch of its steps can be described."""

from collections import defaultdict
from collections.abc import Iterable

from trainwatch.history.gpus import IN_USE_PERCENT, GpuHistories
from trainwatch.history.processes import Process, Processes
from trainwatch.model.gpus import POWER_CAP
from trainwatch.model.records import Delays
from trainwatch.model.step_stats import Delay, GpuState

# By owner ("", a rank's pid or a card's UUID) and name: the sum, and the seconds or readings that it is over.
Sums = dict[tuple[str | int, str], tuple[float, float]]


def merged(parts: Iterable[Sums]) -> Sums:
    total: Sums = {}
    for part in parts:
        add_into(total, part)
    return total


def add_into(total: Sums, part: Sums) -> None:
    for key, (amount, weight) in part.items():
        before = total.get(key, (0.0, 0.0))
        total[key] = (before[0] + amount, before[1] + weight)


def rates_in(sums: Sums, of: str | int = "") -> dict[str, float]:
    return {name: amount / weight for (owner, name), (amount, weight) in sums.items() if owner == of and weight}


def gpus_in(sums: Sums, gpus: GpuHistories) -> list[GpuState]:
    means: dict[str, dict[str, float]] = defaultdict(dict)
    for (uuid, name), (amount, weight) in sums.items():
        if uuid and isinstance(uuid, str):
            means[uuid][name] = amount / weight
    return [GpuState(uuid, gpus.all[uuid].last.title, **each) for uuid, each in means.items()]


class ResourceRates:
    """Rates of "cpu", "queued", "in_disk_wait", "faults" and "read" are the mean of the processes that run the loop,
    and with "worker_" in front, of those below them. "throttled", "memory", "refaulted", "stolen" and
    "rss" are the job's."""

    def __init__(self, processes: Processes) -> None:
        self.delays: Delays | None = None
        self._processes = processes
        self._sums: Sums = {}
        self._delay_of: dict[int, Delay] = {}
        self._grouped_by: list[Process] | None = None  # the leads are found anew whenever a process changes
        self._grouped: dict[tuple[str, int | None], list[Process]] = {}

    def take(self) -> Sums:
        sums, self._sums = self._sums, {}
        return sums

    def feed_sample(self) -> None:
        trainers = self._processes.trainers()
        for (prefix, rank), group in self._groups().items():
            cpu_s = in_disk_wait_s = seconds = 0.0
            for process in group:
                if len(process.recent) > 1:
                    (t, usage), (earlier_t, earlier) = process.recent[-1], process.recent[-2]
                    cpu_s, seconds = cpu_s + usage.cpu_s - earlier.cpu_s, seconds + t - earlier_t
                    in_disk_wait_s += t - earlier_t if usage.state == "D" else 0.0
            for owner in _owners(rank) if seconds else ():
                self._add(f"{prefix}cpu", cpu_s, seconds, owner)
                self._add(f"{prefix}in_disk_wait", in_disk_wait_s, seconds, owner)
        for process in trainers[:1]:
            self._add("rss", process.usage.rss_bytes, 1)

    def feed_delays(self, delays: Delays) -> None:
        before, self.delays = self.delays, delays
        earlier_of, self._delay_of = self._delay_of, {each.pid: each for each in delays.processes}
        if before is None:
            return
        seconds = delays.t - before.t
        for (prefix, rank), group in self._groups().items():
            for pid in (each.pid for each in group if each.pid in earlier_of and each.pid in self._delay_of):
                earlier, delay = earlier_of[pid], self._delay_of[pid]
                for owner in _owners(rank):
                    self._add_rise(f"{prefix}queued", earlier.queued_s, delay.queued_s, seconds, owner)
                    self._add_rise(f"{prefix}faults", earlier.major_faults, delay.major_faults, seconds, owner)
                    self._add_rise(f"{prefix}read", earlier.read_bytes, delay.read_bytes, seconds, owner)
        self._add_rise("throttled", before.throttled_s or 0.0, delays.throttled_s, seconds)
        self._add_rise("memory", before.memory_s, delays.memory_s, seconds)
        self._add_rise("refaulted", before.refaulted_bytes, delays.refaulted_bytes, seconds)
        self._add_rise("stolen", before.stolen_ticks, delays.stolen_ticks, delays.busy_ticks - before.busy_ticks)

    def feed_gpus(self, gpus: GpuHistories) -> None:
        for history in gpus.ours:
            gpu, neighbours = history.last, history.neighbours()
            shares = [each.busy_percent for each in neighbours if each.busy_percent is not None]
            values: dict[str, float | None] = {
                "busy_percent": gpu.busy_percent,
                "temperature_c": gpu.temperature_c,
                "power_limit_w": gpu.power_limit_w,
                "used_bytes": gpu.used_bytes,
                "neighbours": None if gpu.processes is None else len(neighbours),
                "neighbours_percent": sum(shares) if len(shares) == len(neighbours) else None,
            }
            if gpu.busy_percent is None or gpu.busy_percent >= IN_USE_PERCENT:  # an idle card lowers its clocks
                values |= {"clock_mhz": gpu.clock_mhz, "power_w": gpu.power_w, "hot_share": gpu.is_hot}
                if gpu.reasons is not None:
                    values |= {f"{each}_share": gpu.throttled_for == each for each in ("heat", "power")}
                    values["capped_share"] = bool(gpu.reasons & POWER_CAP)
            for name, value in values.items():
                if value is not None and not (gpu.lost or gpu.stuck_in):
                    self._add(name, value, 1, gpu.uuid)

    def _groups(self) -> dict[tuple[str, int | None], list[Process]]:
        """By the prefix of their rates, and where there are several ranks, by the pid of theirs."""
        trainers = self._processes.trainers()
        if trainers is not self._grouped_by:
            self._grouped_by, self._grouped = trainers, defaultdict(list)
            pids = {each.pid for each in trainers}
            for pid, process in self._processes.live.items():
                rank = next((each for each in (pid, process.parent) if each in pids and len(pids) > 1), None)
                if pid in pids or process.loader_worker or (process.info.forked and process.info.python):
                    self._grouped["" if pid in pids else "worker_", rank].append(process)
        return self._grouped

    def _add_rise(
        self, name: str, earlier: float | None, later: float | None, weight: float, owner: str | int = ""
    ) -> None:
        if earlier is not None and later is not None and later >= earlier:
            self._add(name, later - earlier, weight, owner)

    def _add(self, name: str, amount: float, weight: float, owner: str | int = "") -> None:
        before = self._sums.get(key := (owner, name))
        self._sums[key] = (before[0] + amount, before[1] + weight) if before else (amount, weight)


def _owners(rank: int | None) -> list[str | int]:
    return [""] if rank is None else ["", rank]
