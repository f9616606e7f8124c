"""Two stretches of training side by side, in seconds per step."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from msgspec.structs import replace

from trainwatch.history.conditions import cards_in, rates_in
from trainwatch.history.history import History
from trainwatch.history.processes import Process
from trainwatch.history.speed import Block, Phase, step_time, sums_of
from trainwatch.model import words
from trainwatch.model.pace import CardState, Pace, Spot
from trainwatch.model.records import Profile
from trainwatch.parse.origin import is_users


def pace_of(history: History, phase: Phase, blocks: Sequence[Block], rank: Process | None = None) -> Pace:
    sums = phase.baseline_sums() if blocks is phase.baseline else sums_of(blocks)
    pace = Pace(step_time(blocks), phase.unit, rates_in(sums), cards_in(sums, history.cards))
    if rank and len(history.processes.leads()) > 1:
        pace.rates |= rates_in(sums, rank.pid)
        pace.cards = [each for each in pace.cards if rank.pid in history.cards.all[each.uuid].own_pids]
    return pace


def baseline_of(history: History, phase: Phase) -> Pace:
    pace = pace_of(history, phase, phase.baseline)
    pace.spots, pace.worker_spots = phase.spots, phase.worker_spots
    return pace


def split(
    history: History, profile: Profile | None, lead: Process | None = None
) -> tuple[list[Spot], list[Spot], int | None]:
    """The spots of the process that runs the loop; those of its worker, and that one's pid."""
    leads = {each.pid for each in history.processes.leads()}
    by_pid = profile.spots if profile else {}
    own = lead.pid if lead else next((pid for pid in by_pid if pid in leads), 0)
    below = {each.pid for each in history.processes.descendants(own)} if len(leads) > 1 else by_pid
    worker = next((pid for pid in by_pid if pid not in leads and pid in below), None)
    latest = history.cards.latest
    has_card = bool(history.cards.ours or history.cards.unseen or (latest and latest.job_has_cuda))
    spots = [
        each if has_card or each.activity != "card" else replace(each, activity="") for each in by_pid.get(own, [])
    ]
    return spots, by_pid.get(worker or 0, []), worker


def waits_for_batches(spot: Spot) -> bool:
    return spot.in_main_thread and spot.activity in ("loader", "queue")


def waits_for_ranks(spot: Spot) -> bool:
    return spot.in_main_thread and spot.activity in ("collective", "sync", "card")


def works(spot: Spot) -> bool:
    return is_users(spot.place.file) and spot.activity != "queue"


@dataclass
class Comparison:
    before: Pace
    now: Pace
    is_own: bool = False  # the extra time is no wait for another rank

    @property
    def extra_s(self) -> float:
        return self.now.step_s - self.before.step_s

    def in_words(self, seconds: float) -> str:
        return words.duration(seconds if seconds >= self.now.step_s / 200 else 0)

    def per_step(self, rate: str) -> tuple[float, float] | None:
        """A quota that was not there before held nothing back."""
        before, now = self.before.rates.get(rate, 0.0 if rate == "throttled" else None), self.now.rates.get(rate)
        return None if before is None or now is None else (before * self.before.step_s, now * self.now.step_s)

    def explained_by(self, rate: str) -> float:
        """The share of the extra time."""
        pair = self.per_step(rate)
        return (pair[1] - pair[0]) / self.extra_s if pair else 0.0

    def cards(self) -> list[tuple[CardState, CardState]]:
        """An earlier run may have had another card of the same model."""
        earlier = {each.uuid: each for each in self.before.cards}
        return [(earlier.get(each.uuid, self.before.cards[0]), each) for each in self.now.cards if earlier]

    def time_in(self, matches: Callable[[Spot], bool]) -> tuple[float, float]:
        before, now = (
            sum(each.share for each in pace.spots if matches(each)) * pace.step_s for pace in (self.before, self.now)
        )
        return before, now

    def grown(self, in_worker: bool, matches: Callable[[Spot], bool]) -> list[tuple[Spot, float, float]]:
        """Each function with its time before and now, the one that gained the most first."""
        times: list[dict[tuple[str, str], float]] = [defaultdict(float), defaultdict(float)]
        places: dict[tuple[str, str], Spot] = {}
        for pace, time in zip((self.before, self.now), times, strict=True):
            for spot in filter(matches, pace.worker_spots if in_worker else pace.spots):
                time[spot.place.file, spot.place.name] += spot.share * pace.step_s
                if pace is self.now:
                    places.setdefault((spot.place.file, spot.place.name), spot)
        found = [(spot, times[0][key], times[1][key]) for key, spot in places.items()]
        return sorted(found, key=lambda each: each[1] - each[2])
