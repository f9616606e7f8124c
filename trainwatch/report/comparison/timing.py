"""Measures where the time of one step differs between two runs, and how much of a difference is noise."""

import math
from collections import defaultdict
from statistics import median, variance

from trainwatch.model import words
from trainwatch.model.comparison import Figures, FunctionDifference, PhaseDifference
from trainwatch.model.phases import MODEL_PHASES, RUN_PHASES, FunctionTime, RunPhase
from trainwatch.model.snapshot import Snapshot
from trainwatch.model.step_stats import time_per_step
from trainwatch.report.comparison.stored_run import StoredRun, counterparts

# Two starts of one job get different cores and pages, which neither run can show. On a CPU we measured 7% between two.
LEAST_NOISE = 0.1
# Readings that follow one another are alike, so a run's spread is taken between a few long parts of it.
PARTS = 5
FEWEST_PARTS = 3
STANDARD_ERRORS = 2.5  # With five parts in each run, chance exceeds this about once in 25 times.
FUNCTIONS_LISTED = 8
# The shares in two profiles of one job differ by a few points.
SMALLEST_DIFFERENCE_SHARE = 0.03
# If "compute" has this much more of the model's time in one run, then that run hides what the other splits.
HIDES_THE_SPLIT_FROM = 0.5
SMALLEST_PHASE_SHARE = 0.005


def step_times(a: Snapshot, b: Snapshot) -> Figures:
    """Returns the mean over the whole run, pauses included. Version 0.1 stored only the time of the last steps."""
    if a.mean_step_s and b.mean_step_s:
        return a.mean_step_s, b.mean_step_s
    return a.step_s or a.mean_step_s, b.step_s or b.mean_step_s


def noise(a: Snapshot, b: Snapshot) -> float | None:
    """Returns the share by which the step times may differ by chance, or None if a run is too short to tell."""
    in_a, in_b = _squared_error(a), _squared_error(b)
    if in_a is None or in_b is None:
        return None
    return max(LEAST_NOISE, math.expm1(STANDARD_ERRORS * math.sqrt(in_a + in_b)))


def usual_step_s(now: Snapshot) -> float | None:
    """Returns the step time without the warm-up and without rare pauses."""
    parts = _step_times_of_parts(now)
    return median(parts) if len(parts) >= FEWEST_PARTS else None


def _squared_error(now: Snapshot) -> float | None:
    parts = _step_times_of_parts(now)
    return variance(map(math.log, parts)) / len(parts) if len(parts) >= FEWEST_PARTS else None


def _step_times_of_parts(now: Snapshot) -> list[float]:
    moments = now.timeline.moments if now.timeline else []
    readings = [(moment.t, moment.step_s) for moment in moments if moment.step_s and moment.step_s > 0]
    times = [t for t, _ in readings]
    if not readings or (span_s := max(times) - min(times)) <= 0:
        return []
    parts = defaultdict(list)
    for t, step_s in readings:
        parts[min(PARTS - 1, int(PARTS * (t - min(times)) / span_s))].append(step_s)
    return [median(part) for part in parts.values()]


def phases(a: Snapshot, b: Snapshot, step_s: Figures) -> list[PhaseDifference]:
    """Returns each phase's part of one step. Those of one run add up to its step time."""
    shares = [_shares_after_start_up(a), _shares_after_start_up(b)]
    if all(shares) and abs(_unsplit_share(shares[0]) - _unsplit_share(shares[1])) >= HIDES_THE_SPLIT_FROM:
        for of_run in shares:
            of_run["compute"] = sum(of_run.pop(phase, 0.0) for phase in MODEL_PHASES)
    differences = []
    for phase in dict.fromkeys([*RUN_PHASES, *shares[0], *shares[1]]):
        in_a, in_b = (round(of_run.get(phase, 0.0), 4) if of_run else None for of_run in shares)
        if max(in_a or 0.0, in_b or 0.0) >= SMALLEST_PHASE_SHARE:
            seconds = _part(in_a, step_s[0]), _part(in_b, step_s[1])
            differences.append(PhaseDifference(phase, (in_a, in_b), seconds))
    return differences


def _shares_after_start_up(now: Snapshot) -> dict[RunPhase, float]:
    seconds = {phase.phase: phase.seconds for phase in now.phases if phase.phase != "start_up" and phase.seconds > 0}
    return {phase: part / sum(seconds.values()) for phase, part in seconds.items()}


def _unsplit_share(shares: dict[RunPhase, float]) -> float:
    of_model = sum(shares.get(phase, 0.0) for phase in MODEL_PHASES)
    return shares.get("compute", 0.0) / of_model if of_model else 0.0


def functions(a: StoredRun, b: StoredRun, step_s: Figures) -> list[FunctionDifference]:
    """Returns the user's functions whose time in one step differs most, the largest difference first."""
    old_s, new_s = step_s
    if not (old_s and new_s and a.is_profiled and b.is_profiled):
        return []
    old, new = _by_function(a, counterparts(a, b)), _by_function(b, {})
    differences = []
    for key in {**old, **new}:
        seconds = [
            _part(sum(part.share for part in parts[key]) if key in parts else None, total_s)
            for parts, total_s in ((old, old_s), (new, new_s))
        ]
        sides = [(a, old.get(key, []), old_s), (b, new.get(key, []), new_s)]
        is_a_slower = (seconds[0] or 0.0) > (seconds[1] or 0.0) or key not in new
        (run, parts, slower_s), (_, other_parts, faster_s) = sides if is_a_slower else sides[::-1]
        # A whole script may be one function, whose heaviest line need not be the one that differs.
        in_other = {part.phase: part.share * faster_s for part in other_parts}
        _, top = max(
            ((part.share * slower_s - in_other.get(part.phase, 0.0), part) for part in parts), key=lambda pair: pair[0]
        )
        differences.append(
            FunctionDifference(run.short(top.file), top.function, top.line, top.phase, (seconds[0], seconds[1]))
        )
    smallest_s = SMALLEST_DIFFERENCE_SHARE * max(old_s, new_s)
    differences = [function for function in differences if abs(growth(function.step_s)) >= smallest_s]
    return sorted(differences, key=lambda function: -abs(growth(function.step_s)))[:FUNCTIONS_LISTED]


def _by_function(run: StoredRun, renamed: dict[str, str]) -> dict[tuple[str, str], list[FunctionTime]]:
    """Lines move with every edit, so a function is known by its file and its name."""
    by_function: dict[tuple[str, str], list[FunctionTime]] = {}
    for part in run.now.functions:
        by_function.setdefault((renamed.get(part.file, part.file), part.function), []).append(part)
    return by_function


def growth(pair: Figures) -> float:
    """Returns how much more B has than A."""
    return (pair[1] or 0.0) - (pair[0] or 0.0)


def precisely(seconds: float, unit: str | None = None) -> str:
    """Returns a time with three digits, since two would blur a small difference. With a unit, it is per step."""
    if seconds < 0.9995:
        time = f"{round(1000 * seconds, 3):.3g} ms"
    else:
        time = f"{seconds:.3g} s" if seconds < 999.5 else words.duration(seconds)
    return time + time_per_step(seconds, unit).removeprefix(words.duration(seconds)) if unit else time


def _part(share: float | None, step_s: float | None) -> float | None:
    return None if share is None or step_s is None else float(f"{share * step_s:.4g}")
