"""Compares a bar with the run's step. The two are read at different moments, so each comparison is a range."""

import math
from typing import NamedTuple

# A counter may begin at 0 or at 1, and be printed before or after its step.
SLACK_STEPS = 1.0
# The output and the probe's count are read a moment apart, which is a small share of one sample.
SLACK_OF_A_SAMPLE = 0.1
# A gradient scaler skips about one optimizer step in 2,000, and more after an overflow.
SLACK_OF_THE_RUN = 0.002


class Mark(NamedTuple):
    """A bar's count over the whole run, and between which steps the job was when it showed that."""

    done: float
    earliest_step: float
    latest_step: float

    @property
    def low(self) -> float:
        return self.earliest_step - self._slack

    @property
    def high(self) -> float:
        return self.latest_step + self._slack

    @property
    def _slack(self) -> float:
        in_sample = self.latest_step - self.earliest_step
        return SLACK_STEPS + SLACK_OF_A_SAMPLE * in_sample + SLACK_OF_THE_RUN * self.latest_step


class Conversion(NamedTuple):
    steps_in_lap: float  # This many steps fill the bar once.
    resumed_steps: float = 0.0  # The bar includes this many steps that the run's own count lacks.


def conversion_of(first: Mark, last: Mark, lap: float, origin: float) -> Conversion | None:
    """Returns None until only one answer fits, and for a bar that began long after the run's first step.

    `lap` is the bar's length. `origin` is what it showed at `first`, counted over the whole run, less `first.done`.
    """
    done, advance = last.done + origin, last.done - first.done
    fewest, most = last.low - first.high, last.high - first.low
    # These are ranges of steps for each unit of the bar.
    moving = (max(0.0, fewest) / advance, most / advance) if advance > 0 else (0.0, math.inf)
    if done > 0 and last.latest_step > 0:
        from_start = max(moving[0], last.low / done), min(moving[1], last.high / done)
        if from_start[0] <= 1 <= from_start[1]:
            return Conversion(lap)
        if from_start[0] <= from_start[1]:
            steps = _steps_in_lap(*from_start, lap) if fewest > 0 else None
            return Conversion(steps) if steps else None
    steps = _steps_in_lap(*moving, lap)
    if not steps or (shown_step := done * steps / lap) < last.low:
        return None
    return Conversion(steps, max(0.0, round(shown_step - last.latest_step)))


def _steps_in_lap(least: float, most: float, lap: float) -> float | None:
    """Looks for a whole number of batches in a step, or else for a whole number of steps in a lap."""
    if least <= 0:
        return None
    batches = _only_whole_number(1 / most, 1 / least)
    steps = _only_whole_number(least * lap, most * lap)
    return steps or (math.ceil(lap / batches) if batches else None)


def _only_whole_number(low: float, high: float) -> int | None:
    return math.ceil(low) if math.ceil(low) == math.floor(high) else None
