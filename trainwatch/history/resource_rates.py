"""Sums what the job used and waited for, so that any stretch of its steps can be described."""

from array import array
from collections import defaultdict
from collections.abc import Iterable
from functools import lru_cache
from itertools import chain
from typing import Final, Literal, NamedTuple, cast

from trainwatch.history.gpus import GpuHistories, GpuHistory
from trainwatch.history.processes import Process, Processes
from trainwatch.model.gpus import IN_USE_PERCENT, POWER_CAP
from trainwatch.model.records import Delays
from trainwatch.model.step_stats import TRAINER_RATES, WORKER_RATES, Delay, GpuMeans, ProcessRates, Rate

# These are the fields of `GpuMeans` that are means.
GpuMeasure = Literal[
    "busy_percent",
    "clock_mhz",
    "power_w",
    "power_limit_w",
    "temperature_c",
    "used_bytes",
    "heat_share",
    "power_share",
    "capped_share",
    "hot_share",
    "neighbours",
    "neighbours_percent",
    "unlisted_bytes",
]
# A sum belongs to the whole job, to a rank by its pid, or to a GPU by its UUID.
Owner = str | int
WHOLE_JOB: Final = ""
_Key = tuple[Owner, Rate | GpuMeasure]
# This is a sum and its weight, which is the seconds or the number of readings that it covers.
_Sum = tuple[float, float]
Sums = dict[_Key, _Sum]


class PackedSums:
    """Finished sums in a tenth of the memory. Each block of steps has a dozen for every GPU and rank."""

    __slots__ = ("_keys", "_numbers")

    def __init__(self, sums: Sums) -> None:
        self._keys = _shared(tuple(sums))
        self._numbers = array("d", chain.from_iterable(sums.values()))

    def items(self) -> Iterable[tuple[_Key, _Sum]]:
        return zip(self._keys, zip(self._numbers[::2], self._numbers[1::2], strict=True), strict=True)


@lru_cache(maxsize=8)
def _shared(keys: tuple[_Key, ...]) -> tuple[_Key, ...]:
    """Returns an earlier tuple that is equal, since most blocks have the same keys in one of a few orders."""
    return keys


def merged(parts: Iterable[PackedSums]) -> Sums:
    total: Sums = {}
    for part in parts:
        _add_into(total, part.items())
    return total


def _add_into(total: Sums, parts: Iterable[tuple[_Key, _Sum]]) -> None:
    for key, part in parts:
        earlier = total.get(key)
        total[key] = part if earlier is None else (earlier[0] + part[0], earlier[1] + part[1])


def rates_in(sums: Sums, of: Owner = WHOLE_JOB) -> dict[Rate, float]:
    """Returns the mean rates of the whole job, or of the rank with that pid."""
    return {
        cast(Rate, name): amount / weight for (owner, name), (amount, weight) in sums.items() if owner == of and weight
    }


def gpus_in(sums: Sums, gpus: GpuHistories) -> list[GpuMeans]:
    """Returns the mean readings of each of the job's GPUs."""
    means_by_uuid: dict[str, dict[str, float]] = defaultdict(dict)
    for (owner, name), (amount, weight) in sums.items():
        if isinstance(owner, str) and owner != WHOLE_JOB:
            means_by_uuid[owner][name] = amount / weight
    return [GpuMeans(uuid, gpus.all[uuid].last.title, **means) for uuid, means in means_by_uuid.items()]


class _Group(NamedTuple):
    """Names the sums to which some processes contribute."""

    rates: ProcessRates
    owners: tuple[Owner, ...]


class ResourceRates:
    """Collects the sums for the open block of steps."""

    def __init__(self, processes: Processes) -> None:
        self.delays: Delays | None = None
        self._processes = processes
        self._sums: Sums = {}
        self._kept: Sums = {}
        self._delay_of: dict[int, Delay] = {}
        self._groups_are_for: list[Process] | None = None
        self._cached_groups: dict[_Group, list[Process]] = {}

    def keep(self) -> None:
        """Notes that all so far was during steps."""
        self._kept = self._sums.copy()

    def drop(self) -> None:
        """Forgets what has come since the last `keep`, which was during a pause."""
        self._sums = self._kept.copy()

    def take(self) -> PackedSums:
        """Returns the sums since the last call, and starts new ones."""
        sums, self._sums, self._kept = self._sums, {}, {}
        return PackedSums(sums)

    def feed_sample(self) -> None:
        interval_s = self._processes.interval_s
        parts: list[tuple[_Key, _Sum]] = []
        for (rates, owners), processes in self._groups().items():
            cpu_s = in_disk_wait_s = seconds = 0.0
            for process in processes:
                if process.added_cpu_s is not None:
                    cpu_s += process.added_cpu_s
                    seconds += interval_s
                    if process.usage.state == "D":
                        in_disk_wait_s += interval_s
            for owner in owners if seconds else ():
                parts.append(((owner, rates.cpu), (cpu_s, seconds)))
                parts.append(((owner, rates.in_disk_wait), (in_disk_wait_s, seconds)))
        if trainers := self._processes.trainers():
            parts.append(((WHOLE_JOB, "rss"), (trainers[0].usage.rss_bytes, 1)))
        _add_into(self._sums, parts)

    def feed_delays(self, delays: Delays) -> None:
        before, earlier_delay_of = self.delays, self._delay_of
        self.delays = delays
        self._delay_of = {delay.pid: delay for delay in delays.processes}
        if before is None:
            return
        seconds = delays.t - before.t
        for (rates, owners), processes in self._groups().items():
            for process in processes:
                earlier, later = earlier_delay_of.get(process.pid), self._delay_of.get(process.pid)
                if earlier is None or later is None:
                    continue
                for owner in owners:
                    self._add_rise(rates.queued, earlier.queued_s, later.queued_s, seconds, owner)
                    self._add_rise(rates.faults, earlier.major_faults, later.major_faults, seconds, owner)
                    self._add_rise(rates.read, earlier.read_bytes, later.read_bytes, seconds, owner)
        self._add_rise("throttled", before.throttled_s or 0.0, delays.throttled_s, seconds)
        self._add_rise("memory", before.memory_s, delays.memory_s, seconds)
        self._add_rise("refaulted", before.refaulted_bytes, delays.refaulted_bytes, seconds)
        self._add_rise("stolen", before.stolen_ticks, delays.stolen_ticks, delays.busy_ticks - before.busy_ticks)

    def feed_gpus(self, gpus: GpuHistories) -> None:
        for gpu in gpus.ours:
            last = gpu.last
            if not (last.lost or last.stuck_in):
                uuid, measures = last.uuid, _measures_of(gpu).items()
                _add_into(self._sums, [((uuid, name), (value, 1)) for name, value in measures if value is not None])

    def _groups(self) -> dict[_Group, list[Process]]:
        """Returns the trainers and their workers. Where there are several ranks, each has groups of its own."""
        trainers = self._processes.trainers()
        # `trainers()` returns the same list until a process changes.
        if trainers is not self._groups_are_for:
            self._groups_are_for = trainers
            self._cached_groups = _grouped(self._processes.live.values(), {trainer.pid for trainer in trainers})
        return self._cached_groups

    def _add_rise(
        self, name: Rate, earlier: float | None, later: float | None, weight: float, owner: Owner = WHOLE_JOB
    ) -> None:
        """Adds what a counter has gained, unless it could not be read or has started over."""
        if earlier is not None and later is not None and later >= earlier:
            amount, earlier_weight = self._sums.get((owner, name), (0.0, 0.0))
            self._sums[owner, name] = (amount + later - earlier, earlier_weight + weight)


def _grouped(processes: Iterable[Process], trainer_pids: set[int]) -> dict[_Group, list[Process]]:
    groups = defaultdict(list)
    for process in processes:
        if process.pid in trainer_pids:
            rates, trainer_pid = TRAINER_RATES, process.pid
        elif process.loader_worker or (process.info.forked and process.info.python):
            rates, trainer_pid = WORKER_RATES, process.parent
        else:
            continue
        belongs_to_a_rank = len(trainer_pids) > 1 and trainer_pid in trainer_pids
        owners = (WHOLE_JOB, trainer_pid) if belongs_to_a_rank else (WHOLE_JOB,)
        groups[_Group(rates, owners)].append(process)
    return groups


def _measures_of(history: GpuHistory) -> dict[GpuMeasure, float | None]:
    gpu, neighbours = history.last, history.neighbours()
    percents = [neighbour.busy_percent for neighbour in neighbours if neighbour.busy_percent is not None]
    measures: dict[GpuMeasure, float | None] = {
        "busy_percent": gpu.busy_percent,
        "temperature_c": gpu.temperature_c,
        "power_limit_w": gpu.power_limit_w,
        "used_bytes": gpu.used_bytes,
        "unlisted_bytes": gpu.unlisted_bytes if history.is_proven else None,
        "neighbours": None if gpu.processes is None else len(neighbours),
        "neighbours_percent": sum(percents) if len(percents) == len(neighbours) else None,
    }
    if gpu.busy_percent is not None and gpu.busy_percent < IN_USE_PERCENT:
        return measures  # An idle GPU lowers its clocks by itself.
    measures["clock_mhz"] = gpu.clock_mhz
    measures["power_w"] = gpu.power_w
    measures["hot_share"] = gpu.is_hot
    if gpu.reasons is not None:
        measures["heat_share"] = gpu.throttled_for == "heat"
        measures["power_share"] = gpu.throttled_for == "power"
        measures["capped_share"] = bool(gpu.reasons & POWER_CAP)
    return measures
