"""Sums what the job used and waited for, so that any stretch of its steps can be described."""

from collections import defaultdict
from collections.abc import Iterable

from trainwatch.history.cards import IN_USE_PERCENT, Cards
from trainwatch.history.processes import Process, Processes
from trainwatch.model.cards import POWER_CAP
from trainwatch.model.pace import CardState, Delay
from trainwatch.model.records import Delays

# By owner ("", a rank's pid or a card's UUID) and name: the sum, and the seconds or readings that it is over.
Sums = dict[tuple[str | int, str], tuple[float, float]]


def merged(parts: Iterable[Sums]) -> Sums:
    total: Sums = {}
    for part in parts:
        for key, (amount, weight) in part.items():
            before = total.get(key, (0.0, 0.0))
            total[key] = (before[0] + amount, before[1] + weight)
    return total


def rates_in(sums: Sums, of: str | int = "") -> dict[str, float]:
    return {name: amount / weight for (owner, name), (amount, weight) in sums.items() if owner == of and weight}


def cards_in(sums: Sums, cards: Cards) -> list[CardState]:
    means: dict[str, dict[str, float]] = defaultdict(dict)
    for (uuid, name), (amount, weight) in sums.items():
        if uuid and isinstance(uuid, str):
            means[uuid][name] = amount / weight
    return [CardState(uuid, cards.all[uuid].last.title, **each) for uuid, each in means.items()]


class Conditions:
    """Rates of "cpu", "queued", "in_disk_wait", "faults" and "read" are the mean of the processes that run the loop,
    and with "worker_" in front, of those below them. "throttled", "memory", "refaulted", "stolen" and
    "rss" are the job's."""

    def __init__(self, processes: Processes) -> None:
        self.delays: Delays | None = None
        self._processes = processes
        self._sums: Sums = {}
        self._delay_of: dict[int, Delay] = {}

    def take(self) -> Sums:
        sums, self._sums = self._sums, {}
        return sums

    def feed_sample(self) -> None:
        leads = self._processes.leads()
        for process in self._processes.live.values():
            if len(process.recent) > 1 and (prefix := _prefix(process, leads)) is not None:
                (t, usage), (earlier_t, earlier) = process.recent[-1], process.recent[-2]
                for owner in _owners(process, leads):
                    self._add(f"{prefix}cpu", usage.cpu_s - earlier.cpu_s, t - earlier_t, owner)
                    self._add(f"{prefix}in_disk_wait", (t - earlier_t) * (usage.state == "D"), t - earlier_t, owner)
        for process in leads[:1]:
            self._add("rss", process.usage.rss_bytes, 1)

    def feed_delays(self, delays: Delays) -> None:
        before, self.delays = self.delays, delays
        earlier_of, self._delay_of = self._delay_of, {each.pid: each for each in delays.processes}
        if before is None:
            return
        seconds, leads = delays.t - before.t, self._processes.leads()
        for pid, delay in self._delay_of.items():
            process, earlier = self._processes.live.get(pid), earlier_of.get(pid)
            if process and earlier and (prefix := _prefix(process, leads)) is not None:
                for owner in _owners(process, leads):
                    self._add_rise(f"{prefix}queued", earlier.queued_s, delay.queued_s, seconds, owner)
                    self._add_rise(f"{prefix}faults", earlier.major_faults, delay.major_faults, seconds, owner)
                    self._add_rise(f"{prefix}read", earlier.read_bytes, delay.read_bytes, seconds, owner)
        self._add_rise("throttled", before.throttled_s or 0.0, delays.throttled_s, seconds)
        self._add_rise("memory", before.memory_s, delays.memory_s, seconds)
        self._add_rise("refaulted", before.refaulted_bytes, delays.refaulted_bytes, seconds)
        self._add_rise("stolen", before.stolen_ticks, delays.stolen_ticks, delays.busy_ticks - before.busy_ticks)

    def feed_cards(self, cards: Cards) -> None:
        for history in cards.ours:
            card, neighbours = history.last, history.neighbours()
            shares = [each.busy_percent for each in neighbours if each.busy_percent is not None]
            values: dict[str, float | None] = {
                "busy_percent": card.busy_percent,
                "temperature_c": card.temperature_c,
                "power_limit_w": card.power_limit_w,
                "used_bytes": card.used_bytes,
                "neighbours": None if card.processes is None else len(neighbours),
                "neighbours_percent": sum(shares) if len(shares) == len(neighbours) else None,
            }
            if card.busy_percent is None or card.busy_percent >= IN_USE_PERCENT:  # an idle card lowers its clocks
                values |= {"clock_mhz": card.clock_mhz, "power_w": card.power_w, "hot_share": card.is_hot}
                if card.reasons is not None:
                    values |= {f"{each}_share": card.throttled_for == each for each in ("heat", "power")}
                    values["capped_share"] = bool(card.reasons & POWER_CAP)
            for name, value in values.items():
                if value is not None and not (card.lost or card.stuck_in):
                    self._add(name, value, 1, card.uuid)

    def _add_rise(
        self, name: str, earlier: float | None, later: float | None, weight: float, owner: str | int = ""
    ) -> None:
        if earlier is not None and later is not None and later >= earlier:
            self._add(name, later - earlier, weight, owner)

    def _add(self, name: str, amount: float, weight: float, owner: str | int = "") -> None:
        before = self._sums.get((owner, name), (0.0, 0.0))
        self._sums[owner, name] = (before[0] + amount, before[1] + weight)


def _owners(process: Process, leads: list[Process]) -> list[str | int]:
    """The job, and where there are several ranks, the process's own."""
    pids = [each.pid for each in leads] if len(leads) > 1 else []
    return ["", *[pid for pid in (process.pid, process.parent) if pid in pids][:1]]


def _prefix(process: Process, leads: list[Process]) -> str | None:
    if any(each is process for each in leads):
        return ""
    return "worker_" if process.loader_worker or (process.info.forked and process.info.python) else None
