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
from trainwatch.model.stacks import Frame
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


def function_of(spot: Spot) -> str:
    """A spot's time is that of its whole function, and must not be given as that of one line."""
    file = spot.place.file.rpartition("/")[2]
    return f"the top level of {file}" if spot.place.name == "<module>" else f"{spot.place.name} in {file}"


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
        """Each function, at the line that gained the most, with its time before and now. The largest gain is first."""
        before = _by_function(self.before.worker_spots if in_worker else self.before.spots, matches)
        found = []
        for function, spots in _by_function(self.now.worker_spots if in_worker else self.now.spots, matches).items():
            earlier = before.get(function, [])
            before_s = sum(each.share for each in earlier) * self.before.step_s
            now_s = sum(each.share for each in spots) * self.now.step_s
            found.append((self._at_line_that_grew(earlier, spots), before_s, now_s))
        return sorted(found, key=lambda each: each[1] - each[2])

    def _at_line_that_grew(self, earlier: list[Spot], spots: list[Spot]) -> Spot:
        """The line that takes the most time may be one that always did. Lines move in an edit, so their text counts."""
        gains: dict[str | int, float] = defaultdict(float)
        for _, line, share in _lines_of(earlier):
            gains[line.text or line.line] -= share * self.before.step_s
        for _, line, share in _lines_of(spots):
            gains[line.text or line.line] += share * self.now.step_s
        spot, line, _ = max(_lines_of(spots), key=lambda each: gains[each[1].text or each[1].line])
        return replace(spot, place=line)


def _by_function(spots: list[Spot], matches: Callable[[Spot], bool]) -> dict[tuple[str, str], list[Spot]]:
    functions = defaultdict(list)
    for spot in filter(matches, spots):
        functions[spot.place.file, spot.place.name].append(spot)
    return functions


def _lines_of(spots: list[Spot]) -> list[tuple[Spot, Frame, float]]:
    return [(spot, line, share) for spot in spots for line, share in spot.lines or [(spot.place, spot.share)]]
