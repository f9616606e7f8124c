"""Measures the step time in blocks of steps, and keeps a baseline for each workload of the job.

A block lasts about a sixth of `speed.hold`. Pauses, such as validation or a checkpoint, belong to no block.
"""

import math
from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import accumulate, pairwise
from statistics import median
from typing import NamedTuple

from trainwatch.config.settings import Settings
from trainwatch.history.bounded import BoundedDict
from trainwatch.history.resource_rates import PackedSums, ResourceRates, Sums, merged
from trainwatch.history.step_counters import StepCounters
from trainwatch.model.step_stats import Hotspot, StepUnit

# More blocks show better whether a slowdown lasted throughout, but each of them is noisier.
BLOCKS_IN_A_HOLD = 6
# The longest window of the slowdown rule is 16 times `speed.hold`.
BLOCKS_KEPT = 16 * BLOCKS_IN_A_HOLD
# These two only bound the memory.
PHASES_KEPT = 8
GAPS_KEPT = 16

# The baseline grows in stretches of `speed.baseline`. A stretch needs a few blocks even if the steps are very long.
FEWEST_BLOCKS_IN_A_STRETCH = 4
# A longer baseline is more exact, but takes in more of a gradual slowdown.
MOST_STRETCHES = 8
# A stretch joins the baseline if it differs by less than this share, or by less than this many standard errors.
AGREES_WITHIN = 0.05
AGREES_WITHIN_SIGMAS = 3.0

# A gap of this many times the usual one is a pause. It is above 2, since a sample that just misses a step doubles it.
PAUSE_FROM_USUAL_GAPS = 2.5
FEWEST_GAPS_FOR_A_MEDIAN = 3
# Long gaps that come closer together than this are slow steps, and not pauses.
USUAL_GAPS_BETWEEN_PAUSES = 2

# For two independent standard normal values a and b, the median of |a - b| is sqrt(2) * 0.6745, where 0.6745 is the
# normal distribution's upper quartile. Dividing a median difference by this gives a standard deviation.
MEDIAN_DIFFERENCE_IN_SIGMAS = 0.954

# Rounding to less than this share of a block hides no slowdown that is worth reporting.
COARSE_RESOLUTION = 0.1
# Rounding alone gives a noise of about one unit of resolution at most, and a lag of one unit against the true step
# time. The rest allows for late samples, and for the error in the measured step time.
MOST_ROUNDING_IN_UNITS = 1.5
# Fewer blocks are often even by chance. Later ones may take in the start of a slowdown.
FEWEST_BLOCKS_TO_SHOW_EVEN_STEPS = 9
BLOCKS_TO_SHOW_EVEN_STEPS = 12


@dataclass
class Block:
    """Consecutive steps, with what the job used and waited for during them."""

    began_at: float
    ended_at: float
    seconds: float = 0.0  # This does not include pauses.
    steps: float = 0.0
    sums: PackedSums = field(default_factory=lambda: PackedSums({}))
    resolution: float = 0.0  # It is measured to one count or to one sample, whichever is the smaller share of it.

    @property
    def step_s(self) -> float:
        return self.seconds / self.steps


def step_time(blocks: Sequence[Block]) -> float:
    """Returns the mean step time in seconds, without the slowest blocks."""
    kept = _without_slowest(blocks)
    return sum(block.seconds for block in kept) / sum(block.steps for block in kept)


def sums_of(blocks: Sequence[Block]) -> Sums:
    """Returns the sums of the blocks that `step_time` counts."""
    return merged(block.sums for block in _without_slowest(blocks))


def _without_slowest(blocks: Sequence[Block]) -> list[Block]:
    """Drops one block for each `speed.hold`, since it may have a checkpoint that was too short to count as a pause."""
    dropped = len(blocks) // BLOCKS_IN_A_HOLD
    return sorted(blocks, key=lambda block: block.step_s)[: len(blocks) - dropped]


@dataclass
class Phase:
    """All training with one workload, such as one batch size. Step times are compared only within a phase."""

    work: dict[str, str]
    unit: StepUnit
    blocks: deque[Block] = field(default_factory=lambda: deque(maxlen=BLOCKS_KEPT))
    baseline: list[Block] = field(default_factory=list)  # This list is replaced, and never changed in place.
    closed_blocks: int = 0
    is_frozen: bool = False  # The baseline is final.
    noise: float = 0.0  # This is the standard deviation of the logarithm of one block's step time.
    is_profiled: bool = False
    hotspots: list[Hotspot] = field(default_factory=list)
    worker_hotspots: list[Hotspot] = field(default_factory=list)
    _mean_noise: float = 0.0
    _summed_baseline: list[Block] | None = None
    _baseline_sums: Sums = field(default_factory=dict)

    @property
    def needs_profile(self) -> bool:
        return not (self.is_frozen or self.is_profiled)

    def baseline_sums(self) -> Sums:
        if self._summed_baseline is not self.baseline:
            self._summed_baseline = self.baseline
            self._baseline_sums = sums_of(self.baseline)
        return self._baseline_sums

    def aliasing(self) -> float | None:
        """Returns the most that rounding can change a block, if it is coarse and explains all of the noise.

        A counter that advances about as often as it is sampled beats against the samples. Even steps then give blocks
        that alternate between two counts, which looks like much more noise than rounding makes on average.
        """
        blocks = self.baseline[:BLOCKS_TO_SHOW_EVEN_STEPS]
        if len(blocks) < FEWEST_BLOCKS_TO_SHOW_EVEN_STEPS:
            return None
        resolution = max(block.resolution for block in blocks)
        if resolution < COARSE_RESOLUTION or self.noise > MOST_ROUNDING_IN_UNITS * resolution:
            return None
        # Rounding does not add up from block to block, as real noise does.
        step_s = sum(block.seconds for block in blocks) / sum(block.steps for block in blocks)
        lags_s = list(accumulate(block.seconds - block.steps * step_s for block in blocks))
        unit_s = max(block.resolution * block.seconds for block in blocks)
        is_even = max(lags_s) - min(lags_s) <= MOST_ROUNDING_IN_UNITS * unit_s
        return MOST_ROUNDING_IN_UNITS * resolution if is_even else None

    def add(self, block: Block) -> None:
        """Adds a block, and updates the noise. That is measured between neighbours, so a lasting change adds none."""
        self.blocks.append(block)
        self.closed_blocks += 1
        if len(self.blocks) < 2:
            return
        changes = (abs(math.log(later.step_s / earlier.step_s)) for earlier, later in pairwise(self.blocks))
        recent_noise = median(changes) / MEDIAN_DIFFERENCE_IN_SIGMAS
        # In a long run the recent noise is sometimes low by chance, so the mean of the whole phase is its floor.
        self._mean_noise += (recent_noise - self._mean_noise) / (self.closed_blocks - 1)
        self.noise = max(recent_noise, self._mean_noise)

    def update_baseline(self, stretch_s: float) -> None:
        """Compares each new stretch with the start of the baseline, and extends, restarts or freezes the baseline."""
        if self.is_frozen:
            return
        baseline_ended_at = self.baseline[-1].ended_at if self.baseline else -math.inf
        stretch = [block for block in self.blocks if block.began_at >= baseline_ended_at]
        if len(stretch) < FEWEST_BLOCKS_IN_A_STRETCH or sum(block.seconds for block in stretch) < stretch_s:
            return
        first_two_stretches = self.baseline[: 2 * len(stretch)]
        change = math.log(step_time(stretch) / step_time(first_two_stretches)) if self.baseline else 0.0
        tolerance = max(AGREES_WITHIN, AGREES_WITHIN_SIGMAS * self.noise * math.sqrt(2 / len(stretch)))
        if aliasing := self.aliasing():  # Within a stretch, the rounding cancels out but for its two ends.
            tolerance = min(tolerance, max(AGREES_WITHIN, 2 * aliasing / len(stretch)))
        most_blocks = MOST_STRETCHES * len(stretch)
        is_warming_up = change < -tolerance / 2 and self.closed_blocks <= most_blocks
        if abs(change) <= tolerance:
            kept = self.baseline[len(stretch) :] if is_warming_up else self.baseline
            self.baseline = kept + stretch
            self.is_frozen = len(self.baseline) >= most_blocks
        elif is_warming_up:
            self.baseline = stretch
            self.is_profiled = False
        else:
            self.is_frozen = True


class _Count(NamedTuple):
    at: float
    steps: float
    stride: int


class StepTimes:
    """Cuts the job's steps into blocks, and files each block under its phase."""

    def __init__(self, settings: Settings, counters: StepCounters, resource_rates: ResourceRates) -> None:
        self.phase: Phase | None = None
        self.last_hotspots: list[Hotspot] = []  # These are from the profile of the latest baseline.
        self._counters, self._resource_rates = counters, resource_rates
        # A block or a stretch can only end at a sample, so it may be a little short.
        self._block_s = settings.speed.hold_s / BLOCKS_IN_A_HOLD - settings.sample_interval_s / 2
        self._interval_s = settings.sample_interval_s
        self._stretch_s = settings.speed.baseline_s - settings.sample_interval_s
        self._phases: BoundedDict[object, Phase] = BoundedDict(PHASES_KEPT)
        self._phase_key: object = None
        self._last_count: _Count | None = None
        self._open_block: Block | None = None
        self._is_first_block = True
        self._gaps_s: deque[float] = deque(maxlen=GAPS_KEPT)
        self._usual_gaps_in_a_row = 0

    def tick(self, excused_until: float) -> bool:
        """Adds the steps since the last tick, and says whether they have completed a block."""
        counter = self._counters.best
        if counter is None:
            self._phase_key = self.phase = None
            return False
        key = (counter.name, *sorted(self._counters.work.items()))
        if self.phase is None or key != self._phase_key:
            self.phase = self._enter_phase(key, counter.unit)
        block = self._add_steps(_Count(counter.at, counter.steps, counter.stride or 1), excused_until)
        if block is None:
            return False
        # The first block had a queue of batches ready, or included compilation.
        if self._is_first_block:
            self._is_first_block = False
            return False
        self.phase.add(block)
        self.phase.update_baseline(self._stretch_s)
        return True

    def _enter_phase(self, key: object, unit: StepUnit) -> Phase:
        if key not in self._phases:
            self._phases[key] = Phase(self._counters.work, unit)
        self._phases.move_to_end(key)
        self._phase_key = key
        self._last_count = self._open_block = None
        self._resource_rates.take()
        self._is_first_block = True
        self._gaps_s.clear()
        return self._phases[key]

    def _add_steps(self, count: _Count, excused_until: float) -> Block | None:
        """Adds the new steps to the open block, and returns that block if it is now complete."""
        previous = self._last_count
        if previous and previous.at == count.at:
            return None
        self._last_count = count
        if previous is None or previous.at <= excused_until or self._is_pause(count.at - previous.at):
            self._resource_rates.drop()
            return None
        block = self._open_block or Block(previous.at, count.at)
        block.ended_at = count.at
        block.seconds += count.at - previous.at
        block.steps += count.steps - previous.steps
        block.resolution = min(count.stride / max(count.stride, block.steps), self._interval_s / block.seconds)
        if block.seconds < self._block_s:
            self._open_block = block
            self._resource_rates.keep()
            return None
        self._open_block, block.sums = None, self._resource_rates.take()
        return block

    def _is_pause(self, gap_s: float) -> bool:
        """Notes a gap between two counts, and decides whether it is one long gap among usual ones."""
        knows_usual_gap = len(self._gaps_s) >= FEWEST_GAPS_FOR_A_MEDIAN
        is_long = knows_usual_gap and gap_s > PAUSE_FROM_USUAL_GAPS * median(self._gaps_s)
        stands_alone = self._usual_gaps_in_a_row >= USUAL_GAPS_BETWEEN_PAUSES
        self._gaps_s.append(gap_s)
        self._usual_gaps_in_a_row = 0 if is_long else self._usual_gaps_in_a_row + 1
        return is_long and stands_alone
