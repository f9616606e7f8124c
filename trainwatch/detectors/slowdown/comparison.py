"""Two stretches of training side by side, in seconds per step."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from msgspec.structs import replace

from trainwatch.history.history import History
from trainwatch.history.processes import Process
from trainwatch.history.resource_rates import gpus_in, rates_in
from trainwatch.history.step_times import Block, Phase, step_time, sums_of
from trainwatch.model import words
from trainwatch.model.records import Profile
from trainwatch.model.stacks import Frame
from trainwatch.model.step_stats import GpuState, Hotspot, StepStats
from trainwatch.parse.user_code import is_users


def step_stats_of(history: History, phase: Phase, blocks: Sequence[Block], rank: Process | None = None) -> StepStats:
    sums = phase.baseline_sums() if blocks is phase.baseline else sums_of(blocks)
    pace = StepStats(step_time(blocks), phase.unit, rates_in(sums), gpus_in(sums, history.gpus))
    if rank and len(history.processes.trainers()) > 1:
        pace.rates |= rates_in(sums, rank.pid)
        pace.gpus = [each for each in pace.gpus if rank.pid in history.gpus.all[each.uuid].own_pids]
    return pace


def baseline_of(history: History, phase: Phase) -> StepStats:
    pace = step_stats_of(history, phase, phase.baseline)
    pace.hotspots, pace.worker_hotspots = phase.hotspots, phase.worker_hotspots
    return pace


def split(
    history: History, profile: Profile | None, trainer: Process | None = None
) -> tuple[list[Hotspot], list[Hotspot], int | None]:
    """The spots of the process that runs the loop; those of its worker, and that one's pid."""
    trainers = {each.pid for each in history.processes.trainers()}
    by_pid = profile.hotspots if profile else {}
    own = trainer.pid if trainer else next((pid for pid in by_pid if pid in trainers), 0)
    below = {each.pid for each in history.processes.descendants(own)} if len(trainers) > 1 else by_pid
    worker = next((pid for pid in by_pid if pid not in trainers and pid in below), None)
    latest = history.gpus.latest
    has_gpu = bool(history.gpus.ours or history.gpus.unseen or (latest and latest.job_has_cuda))
    hotspots = [
        each if has_gpu or each.activity != "card" else replace(each, activity="") for each in by_pid.get(own, [])
    ]
    return hotspots, by_pid.get(worker or 0, []), worker


def waits_for_batches(hotspot: Hotspot) -> bool:
    return hotspot.in_main_thread and hotspot.activity in ("loader", "queue")


def waits_for_ranks(hotspot: Hotspot) -> bool:
    return hotspot.in_main_thread and hotspot.activity in ("collective", "sync", "card")


def works(hotspot: Hotspot) -> bool:
    return is_users(hotspot.place.file) and hotspot.activity != "queue"


def function_of(hotspot: Hotspot) -> str:
    """A spot's time is that of its whole function, and must not be given as that of one line."""
    file = hotspot.place.file.rpartition("/")[2]
    return f"the top level of {file}" if hotspot.place.name == "<module>" else f"{hotspot.place.name} in {file}"


@dataclass
class Comparison:
    before: StepStats
    now: StepStats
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

    def gpus(self) -> list[tuple[GpuState, GpuState]]:
        """An earlier run may have had another card of the same model."""
        earlier = {each.uuid: each for each in self.before.gpus}
        return [(earlier.get(each.uuid, self.before.gpus[0]), each) for each in self.now.gpus if earlier]

    def time_in(self, matches: Callable[[Hotspot], bool]) -> tuple[float, float]:
        before, now = (
            sum(each.share for each in pace.hotspots if matches(each)) * pace.step_s for pace in (self.before, self.now)
        )
        return before, now

    def grown(self, in_worker: bool, matches: Callable[[Hotspot], bool]) -> list[tuple[Hotspot, float, float]]:
        """Each function, at the line that gained the most, with its time before and now. The largest gain is first."""
        before = _by_function(self.before.worker_hotspots if in_worker else self.before.hotspots, matches)
        found = []
        for function, hotspots in _by_function(
            self.now.worker_hotspots if in_worker else self.now.hotspots, matches
        ).items():
            earlier = before.get(function, [])
            before_s = sum(each.share for each in earlier) * self.before.step_s
            now_s = sum(each.share for each in hotspots) * self.now.step_s
            found.append((self._at_line_that_grew(earlier, hotspots), before_s, now_s))
        return sorted(found, key=lambda each: each[1] - each[2])

    def _at_line_that_grew(self, earlier: list[Hotspot], hotspots: list[Hotspot]) -> Hotspot:
        """The line that takes the most time may be one that always did. Lines move in an edit, so their text counts."""
        gains: dict[str | int, float] = defaultdict(float)
        for _, line, share in _lines_of(earlier):
            gains[line.text or line.line] -= share * self.before.step_s
        for _, line, share in _lines_of(hotspots):
            gains[line.text or line.line] += share * self.now.step_s
        hotspot, line, _ = max(_lines_of(hotspots), key=lambda each: gains[each[1].text or each[1].line])
        return replace(hotspot, place=line)


def _by_function(hotspots: list[Hotspot], matches: Callable[[Hotspot], bool]) -> dict[tuple[str, str], list[Hotspot]]:
    functions = defaultdict(list)
    for hotspot in filter(matches, hotspots):
        functions[hotspot.place.file, hotspot.place.name].append(hotspot)
    return functions


def _lines_of(hotspots: list[Hotspot]) -> list[tuple[Hotspot, Frame, float]]:
    return [
        (hotspot, line, share)
        for hotspot in hotspots
        for line, share in hotspot.lines or [(hotspot.place, hotspot.share)]
    ]
