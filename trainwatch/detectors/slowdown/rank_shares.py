"""Compares how the ranks share out their time, to find one that the others wait for.

DDP waits inside backward(), so no rank's profile shows a wait by itself. But all ranks take equally long for a step,
and so the time that one rank needs for more work of its own shows in the others as more time in such calls.
"""

import math
from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from trainwatch.detectors.bottleneck.survey import LASTING_IN_SHARE, MARGIN_SIGMAS, WORTH_TELLING, Survey, mean_over
from trainwatch.ecosystem.frames import point_to_point_operations
from trainwatch.history.history import History
from trainwatch.history.phase_profiles import Window
from trainwatch.model.peers import Imbalance, LineShare, RankShares
from trainwatch.model.phases import MODEL_PHASES, ProcessProfile, RunPhase, Slice

FEWEST_WINDOWS = 3  # Fewer could not tell what lasts from what happened once.
LINES_SHARED = 24  # This keeps a digest small.
SHARE_DIGITS = 3
# Two ranks have different roles if each spends this share of its time on lines of a model that the other never runs.
OWN_MODEL_FROM = 0.05

_DONE_ALONE = ("evaluation", "checkpoints")
_UPDATES_WEIGHTS = ("backward", "optimizer", "compute")


class Lag(NamedTuple):
    """A rank that the others wait for."""

    own: RankShares
    imbalance: Imbalance
    share: float  # A typical rank waits for it for this share of the time.
    is_in_model: bool  # The rank takes longer in the calls in which the others wait, too.


def shares_of(history: History, windows: Sequence[Window], rank: int) -> RankShares:
    """Sums up one rank, which must be in each of the windows."""
    slices = slices_of(history, windows, rank)
    by_line: dict[tuple[RunPhase, str, str, int], float] = defaultdict(float)
    for part in slices:
        if part.place:
            by_line[part.phase, part.place.file, part.place.name, part.place.line] += part.share
    lines = [LineShare(*key, round(share, SHARE_DIGITS)) for key, share in by_line.items()]
    running, queued = _main_thread_load(history, windows, rank)
    return RankShares(
        rank,
        samples=sum(window.ranks[rank].samples for window in windows),
        working=_total([part for part in slices if is_own_work(history, part)]),
        may_wait=_total([part for part in slices if may_wait(history, part)]),
        in_collectives=_total([part for part in slices if part.phase == "waiting_for_ranks"]),
        running=running,
        queued=queued,
        trains=_trains(history, [window.ranks[rank] for window in windows]),
        lines=sorted(lines, key=lambda line: -line.share)[:LINES_SHARED],
    )


def slices_of(history: History, windows: Sequence[Window], rank: int) -> list[Slice]:
    return Survey(history, windows).slices(lambda window: window.ranks[rank].slices)


def may_wait(history: History, part: Slice) -> bool:
    """A collective on a GPU holds up whichever call needs its result next, which may be any call of the model."""
    if has_gpu(history) and (part.reads_device or part.phase in MODEL_PHASES):
        return True
    return part.phase in ("waiting_for_ranks", "backward", "compute") and not _is_between_two_ranks(part)


def is_own_work(history: History, part: Slice) -> bool:
    """A sleep that keeps a rate is time to spare, and no work."""
    is_step = part.phase not in (*_DONE_ALONE, "waiting_for_ranks") and part.task != "pacing"
    return is_step and not may_wait(history, part)


def has_gpu(history: History) -> bool:
    return bool(history.gpus.ours or (history.gpus.latest and history.gpus.latest.job_has_cuda))


def lag_in(history: History, windows: Sequence[Window], imbalance: Imbalance) -> Lag | None:
    """Returns the lag of the busiest rank, if that is on this node, and the others lose a quarter of their time."""
    rank, typical = imbalance.busiest, imbalance.typical
    if len(windows) < FEWEST_WINDOWS or rank not in windows[-1].ranks:
        return None
    own = shares_of(history, windows, rank)
    if not _have_one_role(own, typical):
        return None
    share = min(_wait_for(own, typical), gpu_idle_share(history))
    # A share of samples has a standard error of 0.5 / sqrt(samples) at most.
    error = 0.5 * math.sqrt(1 / max(own.samples, 1) + 1 / max(typical.samples, 1))
    can_change_core = (windows[-1].ranks[rank].cores or math.inf) > 1
    bad_luck = _extra_wait_for_core(own, typical) if can_change_core else 0.0
    if share - bad_luck - MARGIN_SIGMAS * error < WORTH_TELLING:
        return None
    shown_in = sum(_wait_for(shares_of(history, [window], rank), typical) >= share / 2 for window in windows)
    if shown_in < LASTING_IN_SHARE * len(windows):
        return None
    return Lag(own, imbalance, share, is_in_model=own.working - typical.working < share * LASTING_IN_SHARE)


def _trains(history: History, profiles: Sequence[ProcessProfile]) -> bool:
    process = history.processes.known(profiles[-1].pid)
    return bool(process and process.steps) or any(
        profile.is_in_training_loop or any(part.phase in _UPDATES_WEIGHTS for part in profile.slices)
        for profile in profiles
    )


def _wait_for(own: RankShares, other: RankShares) -> float:
    """Returns the share of the time for which `other` waits for `own`, or less."""
    by_stacks = min(own.working - other.working, other.may_wait - own.may_wait)
    if own.running is None or other.running is None:
        return by_stacks
    # Without a GPU, a rank that waits in backward() sleeps, and one that computes there does not.
    own_asleep, other_asleep = 1 - own.running - own.queued, 1 - other.running - other.queued
    computes = sum(line.share for line in other.lines if line.phase in ("forward", "optimizer"))
    surely_waits = min(other.may_wait, other_asleep - max(0.0, 1 - other.may_wait - computes))
    done_alone = 1 - own.working - own.may_wait
    by_sleep = surely_waits - min(own.may_wait, own_asleep + own.in_collectives) - done_alone
    return max(min(by_stacks, other_asleep + other.in_collectives), by_sleep)


def _extra_wait_for_core(own: RankShares, other: RankShares) -> float:
    """On a busy machine, the scheduler leaves one rank on the more crowded core for a while, and then another."""
    if not (own.running and other.running):
        return 0.0
    return max(0.0, own.queued - own.running * other.queued / other.running)


def gpu_idle_share(history: History) -> float:
    """The host's extra work costs nothing while the GPU is busy. The straggler's GPU is the one that is least so."""
    since = history.now - history.settings.speed.hold_s
    percents = [gpu.mean_percent(max(since, gpu.readings[0][0])) for gpu in history.gpus.ours]
    return 1 - min((percent for percent in percents if percent is not None), default=0.0) / 100


def _have_one_role(first: RankShares, second: RankShares) -> bool:
    """A parameter server, an actor or an evaluator does not train, and a pipeline's stages run different layers."""
    have_own_models = min(_own_model_share(first, second), _own_model_share(second, first)) >= OWN_MODEL_FROM
    return first.trains and second.trains and not have_own_models


def _own_model_share(own: RankShares, other: RankShares) -> float:
    # Two nodes may have the code in different folders.
    known = {(line.function, line.line) for line in other.lines}
    return sum(at.share for at in own.lines if at.phase in MODEL_PHASES and (at.function, at.line) not in known)


def _is_between_two_ranks(part: Slice) -> bool:
    """Ranks that send and receive have different roles, and one of them always waits."""
    line = part.place.text if part.place else ""
    return any(f"{operation}(" in line for operation in point_to_point_operations())


def _main_thread_load(history: History, windows: Sequence[Window], rank: int) -> tuple[float | None, float]:
    """Returns the shares of the time in which the loop ran, and waited for a core."""
    main_threads = {window.ended_at: load for window in windows for load in window.ranks[rank].loads if load.name == ""}
    measured = [window for window in windows if window.ended_at in main_threads]
    if has_gpu(history) or not measured or any(window.ranks[rank].background for window in windows):
        return None, 0.0
    running = mean_over(measured, lambda window: main_threads[window.ended_at].running)
    queued = mean_over(measured, lambda window: main_threads[window.ended_at].queued)
    return round(running, SHARE_DIGITS), round(queued, SHARE_DIGITS)


def _total(slices: Sequence[Slice]) -> float:
    return round(sum(part.share for part in slices), SHARE_DIGITS)
