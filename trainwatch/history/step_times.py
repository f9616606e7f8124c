"""The pace of training in blocks of steps, and a baseline for each kind of work."""

import math
from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import pairwise
from statistics import median

from trainwatch.config.settings import Settings
from trainwatch.history.resource_rates import ResourceRates, Sums, add_into, merged
from trainwatch.history.step_counters import StepCounters
from trainwatch.model.step_stats import Hotspot

BLOCKS_IN_A_HOLD = 6
BLOCKS_KEPT = 16 * BLOCKS_IN_A_HOLD
FEWEST_BLOCKS = 4
LONGEST_BASELINE = 8  # as a multiple of the shortest
PHASES_KEPT = 8
GAPS_KEPT = 16
PAUSE_FROM = 2.5  # usual gaps
AGREES_WITHIN = 0.05
AGREES_WITHIN_SIGMAS = 3.0


@dataclass
class Block:
    began_at: float
    ended_at: float
    seconds: float = 0.0  # pauses aside
    steps: float = 0.0
    sums: Sums = field(default_factory=dict)

    @property
    def step_s(self) -> float:
        return self.seconds / self.steps


def steady(blocks: Sequence[Block]) -> list[Block]:
    """Without the slowest sixth, which may hold a checkpoint that was too short to count as a pause."""
    return sorted(blocks, key=lambda each: each.step_s)[: len(blocks) - len(blocks) // 6]


def step_time(blocks: Sequence[Block]) -> float:
    kept = steady(blocks)
    return sum(each.seconds for each in kept) / sum(each.steps for each in kept)


def sums_of(blocks: Sequence[Block]) -> Sums:
    return merged(each.sums for each in steady(blocks))


@dataclass
class Phase:
    work: dict[str, str]
    unit: str
    blocks: deque[Block] = field(default_factory=lambda: deque(maxlen=BLOCKS_KEPT))
    baseline: list[Block] = field(default_factory=list)
    closed_blocks: int = 0
    is_frozen: bool = False
    noise: float = 0.0  # of one block's step time, as a logarithm
    _mean_noise: float = 0.0
    _summed: tuple[list[Block], Sums] | None = None
    is_profiled: bool = False
    hotspots: list[Hotspot] = field(default_factory=list)
    worker_hotspots: list[Hotspot] = field(default_factory=list)

    @property
    def needs_profile(self) -> bool:
        return not (self.is_frozen or self.is_profiled)

    def baseline_sums(self) -> Sums:
        if self._summed is None or self._summed[0] is not self.baseline:
            self._summed = (self.baseline, sums_of(self.baseline))
        return self._summed[1]

    def add(self, block: Block) -> None:
        """Noise is judged from block to block, so that a lasting change is no part of it."""
        self.blocks.append(block)
        self.closed_blocks += 1
        if len(self.blocks) > 1:
            times = [each.step_s for each in self.blocks]
            recent = median(abs(math.log(later / earlier)) for earlier, later in pairwise(times)) / 0.954
            # In a long run the recent figure is sometimes low by chance.
            self._mean_noise += (recent - self._mean_noise) / (self.closed_blocks - 1)
            self.noise = max(recent, self._mean_noise)


class StepTimes:
    def __init__(self, settings: Settings, counts: StepCounters, resource_rates: ResourceRates) -> None:
        self.phase: Phase | None = None
        self.last_hotspots: list[Hotspot] = []  # of the latest baseline
        self._settings, self._counts, self._resource_rates = settings, counts, resource_rates
        self._phases: dict[object, Phase] = {}
        self._key: object = None
        self._last: tuple[float, float] | None = None  # time and steps
        self._block: Block | None = None
        self._is_first_block = True
        self._gaps: deque[float] = deque(maxlen=GAPS_KEPT)
        self._gaps_since_pause = 0

    def tick(self, excused_until: float) -> bool:
        """Adds the steps since the last tick, and says whether they have completed a block."""
        count = self._counts.best
        if count is None:
            self._key = self.phase = None
            return False
        if (key := (count.name, *sorted(self._counts.work.items()))) != self._key:
            self._enter(key, count.unit)
        if self._last and self._last[0] == count.at:
            return False
        last, self._last, sums = self._last, (count.at, count.steps), self._resource_rates.take()
        if last is None or last[0] <= excused_until or self._is_pause(count.at - last[0]):
            return False
        block = self._block = self._block or Block(last[0], count.at)
        block.ended_at = count.at
        add_into(block.sums, sums)
        block.seconds, block.steps = block.seconds + count.at - last[0], block.steps + count.steps - last[1]
        if block.seconds < self._settings.speed.hold_s / BLOCKS_IN_A_HOLD - self._settings.sample_interval_s / 2:
            return False
        self._block = None
        # The first block had a queue of batches ready, or was compiled.
        if self._is_first_block or self.phase is None:
            self._is_first_block = False
            return False
        self._close(self.phase, block)
        return True

    def _enter(self, key: object, unit: str) -> None:
        self.phase = self._phases[key] = self._phases.pop(key, Phase(self._counts.work, unit))
        if len(self._phases) > PHASES_KEPT:
            del self._phases[next(iter(self._phases))]
        self._key, self._last, self._block, self._is_first_block = key, None, None, True
        self._gaps.clear()

    def _is_pause(self, gap_s: float) -> bool:
        """Validation or a checkpoint: one long gap among usual ones."""
        is_long = len(self._gaps) >= 3 and gap_s > PAUSE_FROM * median(self._gaps)
        stands_alone = self._gaps_since_pause >= 2
        self._gaps.append(gap_s)
        self._gaps_since_pause = 0 if is_long else self._gaps_since_pause + 1
        return is_long and stands_alone

    def _close(self, phase: Phase, block: Block) -> None:
        phase.add(block)
        if phase.is_frozen:
            return
        after = phase.baseline[-1].ended_at if phase.baseline else -1.0
        fresh = [each for each in phase.blocks if each.began_at >= after]
        needed_s = self._settings.speed.baseline_s - self._settings.sample_interval_s
        if len(fresh) < FEWEST_BLOCKS or sum(each.seconds for each in fresh) < needed_s:
            return
        # It is lengthened while the pace agrees with its beginning, and sheds that while the job still warms up.
        change = math.log(step_time(fresh) / step_time(phase.baseline[: 2 * len(fresh)])) if phase.baseline else 0.0
        agrees_within = max(AGREES_WITHIN, AGREES_WITHIN_SIGMAS * phase.noise * math.sqrt(2 / len(fresh)))
        may_warm_up = phase.closed_blocks <= LONGEST_BASELINE * len(fresh)
        if abs(change) <= agrees_within:
            phase.baseline = phase.baseline[len(fresh) * (may_warm_up and change < -agrees_within / 2) :] + fresh
            phase.is_frozen = len(phase.baseline) >= LONGEST_BASELINE * len(fresh)
        elif change < 0 and may_warm_up:
            phase.baseline, phase.is_profiled = fresh, False
        else:
            phase.is_frozen = True
