"""All ranks slow down together. The one that holds up the rest waits least, or has a trouble that they have not."""

import math

from trainwatch.detectors.slowdown.causes import ACCOUNTS_FROM, cause_of
from trainwatch.detectors.slowdown.comparison import Comparison, split, step_stats_of, waits_for_ranks
from trainwatch.detectors.slowdown.earlier_runs import MAY_BE_MEANT
from trainwatch.detectors.slowdown.symptom import Slowdown
from trainwatch.history.history import History
from trainwatch.history.processes import Process
from trainwatch.model.peers import RankTiming, Straggling
from trainwatch.model.records import Profile
from trainwatch.model.step_stats import StepStats

PROFILE_NOISE = 0.032  # of a step, in 240 samples


def change_of(
    history: History, slowdown: Slowdown, before: StepStats, profile: Profile | None, rank: Process
) -> Comparison:
    now = step_stats_of(history, slowdown.phase, slowdown.window, rank)
    now.hotspots, now.worker_hotspots, _ = split(history, profile, rank)
    return Comparison(before, now, is_own=True)


def timings_of(history: History, slowdown: Slowdown, before: StepStats, profile: Profile | None) -> list[RankTiming]:
    timings = []
    for rank, process in history.processes.ranks().items():
        change = change_of(history, slowdown, before, profile, process)
        wait_s = round(change.time_in(waits_for_ranks)[1], 6) if change.now.hotspots else None
        timings.append(RankTiming(rank, wait_s, cause_of(history, change).name not in MAY_BE_MEANT))
    return timings


def straggler_in(straggling: Straggling, change: Comparison) -> tuple[int, float | None] | None:
    """The rank, and how much longer than it the others wait in each step, where that shows."""
    if straggling.waits_least is not None:
        gap_s = straggling.usual_wait_s - straggling.least_wait_s
        # The least of many is low by chance.
        noise_s = (1.5 + math.sqrt(2 * math.log(straggling.ranks))) * PROFILE_NOISE * change.now.step_s
        waited_s = change.time_in(waits_for_ranks)[0] if change.before.hotspots else straggling.least_wait_s
        others_wait_longer = straggling.usual_wait_s - waited_s >= ACCOUNTS_FROM * change.extra_s
        waits_too = straggling.least_wait_s - waited_s >= (1 - ACCOUNTS_FROM) * change.extra_s
        if gap_s >= max(ACCOUNTS_FROM * change.extra_s, noise_s) and others_wait_longer and not waits_too:
            return straggling.waits_least, gap_s
    return None if straggling.impaired is None else (straggling.impaired, None)
