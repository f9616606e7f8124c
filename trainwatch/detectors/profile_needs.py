"""Decides from the profiles so far how much the next one must see.

py-spy takes about a millisecond for each sample of each process, which is most of what trainwatch costs. Whatever could
become an incident gets the full number of samples.
"""

from collections import defaultdict

from trainwatch.detectors.bottleneck.survey import WARM_UP_WINDOWS, Survey, mean_over
from trainwatch.detectors.slowdown.rank_shares import gpu_idle_share, shares_of
from trainwatch.history.history import History
from trainwatch.history.phase_profiles import Window
from trainwatch.model.effects import PROFILE_SAMPLES
from trainwatch.model.phases import MODEL_PHASES

FEWEST_WINDOWS = 2  # One could be of something that passes.
FEWEST_SAMPLES = 30  # py-spy samples at random times, so with fewer the length of a profile would vary too much.
# The frames of a debugging switch matter from 5% of the time. Below this, they and other threads' work are noise.
BESIDE_THE_PHASES_FROM_SHARE = 0.02
# A straggler costs the others a quarter of their time. This is below that by more than the error of one profile.
SUSPICIOUS_FROM_SHARE = 0.15


def samples_of_first_trainer(history: History) -> int:
    """Returns fewer than the full number if one line of the model, or a sleep that keeps a rate, has most of the time.

    All other shares are small then, and so is their error. None is above that of a half in a full profile.
    """
    windows = _warm_windows(history)
    if not windows or any(window.trainer.pools for window in windows):
        return PROFILE_SAMPLES
    if mean_over(windows, _share_beside_the_phases) >= BESIDE_THE_PHASES_FROM_SHARE:
        return PROFILE_SAMPLES
    by_line: dict[object, float] = defaultdict(float)
    for part in Survey(history, windows).slices():
        if part.phase in MODEL_PHASES or part.task == "pacing":
            by_line[part.phase, part.place and (part.place.file, part.place.line)] += part.share
    largest = max([0.5, *by_line.values()])
    return max(FEWEST_SAMPLES, round(4 * largest * (1 - largest) * PROFILE_SAMPLES))


def may_have_straggler(history: History) -> bool:
    """Decides whether the other ranks need profiles too.

    The first rank would either wait for a straggler or be one, and a straggler's GPU would be idle for as long.
    """
    if gpu_idle_share(history) < SUSPICIOUS_FROM_SHARE and not history.peers.has_ranks_elsewhere:
        return False
    windows = _warm_windows(history)
    rank = next(iter(windows[-1].ranks), None) if windows else None
    if rank is None or not all(rank in window.ranks for window in windows):
        return True
    first = shares_of(history, windows, rank)
    return not first.trains or first.working + first.may_wait >= SUSPICIOUS_FROM_SHARE


def _share_beside_the_phases(window: Window) -> float:
    return sum(window.trainer.marks.values()) + sum(part.share for part in window.trainer.background)


def _warm_windows(history: History) -> list[Window]:
    """Returns the profiles after the warm-up, or none if they are too few to go by."""
    windows = list(history.phase_profiles.windows)[WARM_UP_WINDOWS:]
    return windows if len(windows) >= FEWEST_WINDOWS else []
