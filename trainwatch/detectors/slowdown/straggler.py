"""Finds the rank that slows the others down.

All ranks have the same step time. The straggler is the one that waits least, or has a fault that the others do not.
"""

import math
from typing import NamedTuple

from trainwatch.detectors.slowdown.causes.choose import diagnose
from trainwatch.detectors.slowdown.causes.diagnosis import EXPLAINS_FROM
from trainwatch.detectors.slowdown.comparison import Comparison, step_stats_of, trainer_profile, waits_for_ranks
from trainwatch.detectors.slowdown.earlier_runs import OWN_CODE_CAUSES
from trainwatch.detectors.slowdown.symptom import Slowdown
from trainwatch.history.history import History
from trainwatch.history.processes import Process
from trainwatch.model.peers import RankTiming, Straggling
from trainwatch.model.records import Profile
from trainwatch.model.step_stats import StepStats

# The standard error of a share of the time that is estimated from 240 samples is at most sqrt(0.5 * 0.5 / 240).
PROFILE_NOISE = 0.032
# A straggler must wait this many standard errors less than the luckiest rank would by chance.
MARGIN_SIGMAS = 1.5


class Straggler(NamedTuple):
    rank: int
    others_wait_s: float | None  # The others wait this much longer in each step, if the profiles show it.


def comparison_for(
    history: History, slowdown: Slowdown, baseline: StepStats, profile: Profile | None, rank: Process
) -> Comparison:
    """Compares one rank's slow steps with the job's baseline."""
    now = step_stats_of(history, slowdown.phase, slowdown.window, rank)
    now.hotspots, now.worker_hotspots, _ = trainer_profile(history, profile, rank)
    return Comparison(baseline, now, is_of_one_rank=True)


def timings_of(history: History, slowdown: Slowdown, baseline: StepStats, profile: Profile | None) -> list[RankTiming]:
    """Returns how long each rank of this node waits for the others, and whether its GPU or its host slows it."""
    timings = []
    for rank, process in history.processes.ranks().items():
        comparison = comparison_for(history, slowdown, baseline, profile, process)
        wait_s = round(comparison.time_in(waits_for_ranks).now, 6) if comparison.now.hotspots else None
        is_impaired = diagnose(history, comparison).cause not in OWN_CODE_CAUSES
        timings.append(RankTiming(rank, wait_s, is_impaired))
    return timings


def straggler_in(straggling: Straggling, comparison: Comparison) -> Straggler | None:
    if straggling.waits_least is not None and _waits_clearly_less(straggling, comparison):
        return Straggler(straggling.waits_least, straggling.usual_wait_s - straggling.least_wait_s)
    return None if straggling.impaired is None else Straggler(straggling.impaired, None)


def _waits_clearly_less(straggling: Straggling, comparison: Comparison) -> bool:
    """Decides whether the other ranks spend the extra time waiting, and the rank that waits least does not."""
    # The lowest of n normal values is expected within sqrt(2 ln n) standard deviations of their mean.
    chance_sigmas = math.sqrt(2 * math.log(straggling.ranks))
    noise_s = (MARGIN_SIGMAS + chance_sigmas) * PROFILE_NOISE * comparison.now.step_s
    enough_s = EXPLAINS_FROM * comparison.extra_s
    has_baseline = bool(comparison.before.hotspots)
    baseline_wait_s = comparison.time_in(waits_for_ranks).before if has_baseline else straggling.least_wait_s

    stands_out = straggling.usual_wait_s - straggling.least_wait_s >= max(enough_s, noise_s)
    others_wait_longer = straggling.usual_wait_s - baseline_wait_s >= enough_s
    waits_longer_too = straggling.least_wait_s - baseline_wait_s >= comparison.extra_s - enough_s
    return stands_out and others_wait_longer and not waits_longer_too
