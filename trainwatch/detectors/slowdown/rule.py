"""Decides whether steps have stayed slower than their baseline, by more than their own noise explains.

A change of the step time is the logarithm of a ratio here, so that one threshold fits short steps and long ones.
"""

import math
from statistics import median_low

from trainwatch.detectors.slowdown.symptom import Slowdown
from trainwatch.history.history import History
from trainwatch.history.step_times import BLOCKS_IN_A_HOLD, Block, Phase, step_time
from trainwatch.model.step_stats import RunSummary, StepStats

# A change must be this many standard errors. It is high because a day has thousands of windows, and step times have a
# long tail.
SIGMAS = 6.5
# Nearly every part of a window must show this share of the threshold. One part is noisier than the whole window.
THRESHOLD_SHARE_FOR_A_PART = 0.8
# Windows are this many times `speed.hold` long. A small change in noisy steps shows only in a long window.
WINDOW_HOLDS = (1, 4, 16)
# Between runs, `speed.slower_by` is multiplied by this, since two runs differ more than two hours of one run.
ACROSS_RUNS_FACTOR = 2.0
# The median of this many runs ignores an odd one, and still follows a lasting change within a few runs.
RUNS_COMPARED = 5
# Whole steps are counted at whole samples, so each end of a block is off by an error that is uniform over one unit of
# resolution. Neighbouring blocks share an end, and so differ by e1 - 2 * e2 + e3. The median size of that is 0.52
# units, which `Phase.noise` reads as 0.55. This is that value, rounded up.
ROUNDING_NOISE_IN_UNITS = 0.6


def slower(history: History, held_share: float = 1.0) -> Slowdown | None:
    """Returns a slowdown against this run's baseline. A `held_share` below 1 finds it before it has lasted in full."""
    phase = history.step_times.phase
    if phase is None or not phase.baseline:
        return None
    baseline_s = step_time(phase.baseline)
    for holds in WINDOW_HOLDS:
        window = _latest_window(history, phase, holds * held_share)
        if not window or window[0].began_at < phase.baseline[-1].ended_at:
            break
        threshold = _threshold(phase, len(window), history.settings.speed.slower_by)
        change = math.log(step_time(window) / baseline_s)
        part_threshold = max(THRESHOLD_SHARE_FOR_A_PART * threshold, change / 2)
        if change >= threshold and _is_slow_throughout(window, baseline_s, part_threshold):
            onset = _sudden_onset(phase, window, baseline_s)
            if onset is None:
                return Slowdown(phase, window, phase.baseline[-1].ended_at, is_sudden=False)
            return Slowdown(phase, window, onset, is_sudden=True)
    return None


def slower_than_earlier_runs(history: History) -> Slowdown | None:
    """Returns a slowdown if this run has been slower from its start than comparable runs of its command."""
    phase = history.step_times.phase
    if phase is None or not phase.baseline:
        return None
    window = _latest_window(history, phase, 1)
    if not window:
        return None
    earlier = _baseline_run(history, phase)
    if earlier is None or earlier.pace is None:
        return None
    # The first baseline may be a warm-up, so the window must reach well past it.
    middle_of_first_hold = phase.baseline[min(len(phase.baseline), BLOCKS_IN_A_HOLD) // 2]
    if window[0].began_at < middle_of_first_hold.began_at:
        return None
    threshold = _threshold(phase, len(window), ACROSS_RUNS_FACTOR * history.settings.speed.slower_by)
    slow_from_s = earlier.pace.step_s * math.exp(threshold)
    second_half = window[len(window) // 2 :]
    if any(step_time(blocks) < slow_from_s for blocks in (phase.baseline, window, second_half)):
        return None
    return Slowdown(phase, window, phase.baseline[0].began_at, is_sudden=True, earlier=earlier)


def has_recovered(history: History, slowdown: Slowdown) -> bool:
    """Decides whether the step time is back within half of `speed.slower_by` of its baseline."""
    phase = history.step_times.phase
    if phase is not slowdown.phase:
        return False
    shortest_window = _latest_window(history, phase, 1)
    if not shortest_window:
        return False
    earlier = slowdown.earlier
    baseline_s = earlier.pace.step_s if earlier and earlier.pace else step_time(phase.baseline)
    # If it took a long window to find the slowdown, a short one cannot show that it is over.
    window = list(phase.blocks)[-max(len(shortest_window), len(slowdown.window)) :]
    return step_time(window) < baseline_s * (1 + history.settings.speed.slower_by / 2)


def _baseline_run(history: History, phase: Phase) -> RunSummary | None:
    """Returns the run with the median step time among the latest ones with this workload and this model of GPU."""
    gpu_model = min((gpu.last.name for gpu in history.gpus.ours), default=None)
    run_by_step_s = {
        run.pace.step_s: run
        for run in history.earlier_runs
        if run.pace and not run.was_impaired
        if run.work == phase.work and run.pace.unit == phase.unit and _ran_on(run.pace, gpu_model)
    }
    recent_s = list(run_by_step_s)[-RUNS_COMPARED:]
    return run_by_step_s[median_low(recent_s)] if recent_s else None


def _ran_on(stats: StepStats, gpu_model: str | None) -> bool:
    """If either run has no known GPU, they count as alike. A job that has lost the use of its GPU is then reported."""
    return gpu_model is None or all(gpu.model == gpu_model for gpu in stats.gpus)


def _latest_window(history: History, phase: Phase, holds: float) -> list[Block]:
    """Returns the latest blocks that cover that many times `speed.hold`, or none if there are too few."""
    missing_s = holds * history.settings.speed.hold_s - history.settings.sample_interval_s
    window: list[Block] = []
    for block in reversed(phase.blocks):
        window.append(block)
        missing_s -= block.seconds
        if missing_s <= 0 and len(window) >= holds * BLOCKS_IN_A_HOLD:
            return window[::-1]
    return []


def _threshold(phase: Phase, window_blocks: int, slower_by: float) -> float:
    """Returns the smallest change that is both large enough to report and too large to be noise."""
    # Rounding makes blocks differ, but cancels out in a window, so it is taken out of the noise.
    noise = math.sqrt(max(0.0, phase.noise**2 - (ROUNDING_NOISE_IN_UNITS * phase.blocks[-1].resolution) ** 2))
    standard_error = noise * math.sqrt(1 / window_blocks + 1 / len(phase.baseline))
    return max(math.log(1 + slower_by), min(SIGMAS * standard_error, phase.aliasing() or math.inf))


def _is_slow_throughout(window: list[Block], baseline_s: float, threshold: float) -> bool:
    """Tells a lasting slowdown from a short, severe one, which would lift the mean too.

    The window is cut into parts. One part in its middle may show only half of the threshold.
    """
    times_s = [block.step_s for block in window]
    part_size = max(1, len(window) // BLOCKS_IN_A_HOLD)
    starts = range(len(times_s) % part_size, len(times_s), part_size)
    changes = [math.log(median_low(times_s[start : start + part_size]) / baseline_s) for start in starts]
    lowest, second_lowest = sorted(changes)[:2]
    return min(changes[0], changes[-1], second_lowest) >= threshold and lowest >= threshold / 2


def _sudden_onset(phase: Phase, window: list[Block], baseline_s: float) -> float | None:
    """Returns when the step time jumped, or None if it rose gradually."""
    blocks = list(phase.blocks)
    halfway_s = (baseline_s + step_time(window)) / 2
    first_slow = len(blocks) - len(window)
    # Two blocks are looked at together, so that one fast block does not end the search.
    while first_slow > 0 and step_time(blocks[max(0, first_slow - 2) : first_slow]) >= halfway_s:
        first_slow -= 1
    # The block just before the first slow one may be partly slow, and is left out.
    hold_before = blocks[: max(0, first_slow - 1)][-BLOCKS_IN_A_HOLD:]
    was_near_baseline = bool(hold_before) and step_time(hold_before) < (baseline_s + halfway_s) / 2
    # A steep ramp passes that test too, but only a jump makes half of its change within a few blocks.
    jump_s = step_time(blocks[first_slow : first_slow + 2]) - step_time(hold_before[-2:]) if hold_before else 0.0
    return blocks[first_slow].began_at if was_near_baseline and jump_s >= halfway_s - baseline_s else None
