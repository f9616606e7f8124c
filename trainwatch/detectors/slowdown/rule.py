"""Steps are lastingly slower than their baseline, by more than their own unevenness explains."""

import math
from statistics import median_low

from trainwatch.detectors.slowdown.symptom import Slowdown
from trainwatch.history.history import History
from trainwatch.history.step_times import BLOCKS_IN_A_HOLD, Block, Phase, step_time
from trainwatch.model.step_stats import RunSummary

SIGMAS = 6.5  # a day has thousands of windows, and step times have a long tail
IN_EACH_PART = 0.8
WINDOWS = (1, 4, 16)  # holds. Uneven steps need a long one
ACROSS_RUNS = 2.0  # times speed.slower_by: two runs differ more than two hours of one
RUNS_COMPARED = 5


def slower(history: History, held_share: float = 1.0) -> Slowdown | None:
    phase = history.step_times.phase
    if phase is None or not phase.baseline:
        return None
    base_s = step_time(phase.baseline)
    for holds in WINDOWS:
        window = _last(history, phase, holds * held_share)
        if not window or window[0].began_at < phase.baseline[-1].ended_at:
            break
        needed = _needed(history, phase, len(window), history.settings.speed.slower_by)
        change = math.log(step_time(window) / base_s)
        if change >= needed and _is_slow_throughout(window, base_s, max(IN_EACH_PART * needed, change / 2)):
            return Slowdown(phase, window, *_onset(phase, window, base_s))
    return None


def slower_than_earlier_runs(history: History) -> Slowdown | None:
    phase = history.step_times.phase
    if phase is None or not phase.baseline or not (window := _last(history, phase, 1)):
        return None
    earlier = _baseline_run(history, phase)
    if earlier is None or earlier.pace is None:
        return None
    # The first baseline may be a warm-up, so the blocks after it must agree.
    if window[0].began_at < phase.baseline[min(len(phase.baseline), BLOCKS_IN_A_HOLD) // 2].began_at:
        return None
    needed = _needed(history, phase, len(window), ACROSS_RUNS * history.settings.speed.slower_by)
    least_s = earlier.pace.step_s * math.exp(needed)
    if min(step_time(phase.baseline), step_time(window), step_time(window[len(window) // 2 :])) < least_s:
        return None
    return Slowdown(phase, window, phase.baseline[0].began_at, True, earlier)


def has_recovered(history: History, slowdown: Slowdown) -> bool:
    phase = history.step_times.phase
    if phase is not slowdown.phase or not (window := _last(history, phase, 1)):
        return False
    usual_s = slowdown.earlier.pace.step_s if slowdown.earlier and slowdown.earlier.pace else step_time(phase.baseline)
    # A long window found it only because a short one proves little.
    window = list(phase.blocks)[-max(len(window), len(slowdown.window)) :]
    return step_time(window) < usual_s * (1 + history.settings.speed.slower_by / 2)


def _baseline_run(history: History, phase: Phase) -> RunSummary | None:
    gpus = sorted(each.last.name for each in history.gpus.ours)
    alike = {
        run.pace.step_s: run
        for run in history.earlier_runs
        if run.pace and not run.was_impaired and (run.work, run.pace.unit) == (phase.work, phase.unit)
        if not (gpus and run.pace.gpus) or all(f"({gpus[0]})" in each.title for each in run.pace.gpus)
    }
    recent = list(alike)[-RUNS_COMPARED:]
    return alike[median_low(recent)] if recent else None


def _last(history: History, phase: Phase, holds: float) -> list[Block]:
    needed_s = holds * history.settings.speed.hold_s - history.settings.sample_interval_s
    window: list[Block] = []
    for block in reversed(phase.blocks):
        window.append(block)
        needed_s -= block.seconds
        if needed_s <= 0 and len(window) >= holds * BLOCKS_IN_A_HOLD:
            return window[::-1]
    return []


def _needed(history: History, phase: Phase, blocks: int, slower_by: float) -> float:
    """As a logarithm. Counting whole steps at whole samples makes blocks differ, but that evens out in their sum."""
    last = phase.blocks[-1]
    grain = min(1 / max(1.0, last.steps), history.settings.sample_interval_s / last.seconds)
    noise = math.sqrt(max(0.0, phase.noise**2 - (0.6 * grain) ** 2))
    return max(math.log(1 + slower_by), SIGMAS * noise * math.sqrt(1 / blocks + 1 / len(phase.baseline)))


def _is_slow_throughout(window: list[Block], base_s: float, least: float) -> bool:
    """A hiccup, with a little bad luck on both sides, would lift the mean too."""
    size, times = max(1, len(window) // BLOCKS_IN_A_HOLD), [each.step_s for each in window]
    parts = [math.log(median_low(times[at : at + size]) / base_s) for at in range(len(times) % size, len(times), size)]
    lowest, second = sorted(parts)[:2]
    return min(parts[0], parts[-1], second) >= least and lowest >= least / 2


def _onset(phase: Phase, window: list[Block], base_s: float) -> tuple[float, bool]:
    """When it began, and whether at once."""
    blocks, halfway_s = list(phase.blocks), (base_s + step_time(window)) / 2
    first = len(blocks) - len(window)
    while first > 0 and step_time(blocks[max(0, first - 2) : first]) >= halfway_s:
        first -= 1
    before = blocks[max(0, first - 7) : max(0, first - 1)]
    if before and step_time(before) < (base_s + halfway_s) / 2:
        return blocks[first].began_at, True
    return phase.baseline[-1].ended_at, False
