"""Picks the training's bar among all that the job shows, and decides how much of the run it covers."""

import re
from collections.abc import Collection, Sequence
from enum import Enum, auto

from trainwatch.history.outlook.bars import Bar
from trainwatch.history.outlook.epochs import Epochs
from trainwatch.model.stacks import Frame
from trainwatch.parse.labels import EVALUATION
from trainwatch.parse.user_code import is_users

_ITERATES_OVER_A_BAR = re.compile(r" in .*(?:tqdm|trange|track\(|bar\b|progress)")


class Scope(Enum):
    RUN = auto()
    EPOCH = auto()
    UNKNOWN = auto()


def training_bar(bars: Collection[Bar], epochs: Epochs) -> Bar | None:
    """Returns a framework's plan, or else the innermost bar that counts the training."""
    training = [bar for bar in bars if _is_training(bar, epochs)]
    inner = [bar for bar in training if not any(_encloses(bar, other, epochs) for other in training)]

    def precedence(bar: Bar) -> tuple[bool, bool, bool, float]:
        goes_on = bar.laps == 0 and not bar.is_full and any(other.laps for other in inner)
        is_latest = not any(other.began_at > bar.at and other.has_run_beside_steps for other in inner)
        return bar.is_plan and is_latest, bar.has_run_beside_steps and is_latest, goes_on and is_latest, bar.at

    return max(inner, key=precedence, default=None)


def outer_bar(bar: Bar, bars: Collection[Bar], epochs: Epochs) -> Bar | None:
    """Returns the bar that advances once for each lap of this one."""
    return max((outer for outer in bars if _encloses(outer, bar, epochs)), key=lambda outer: outer.order, default=None)


def scope_of(bar: Bar, bars: Collection[Bar], epochs: Epochs) -> Scope:
    if bar.is_plan:
        return Scope.RUN
    if bar.laps:
        return Scope.EPOCH
    if bar.spans_epochs or counts_epochs(bar, epochs):
        return Scope.RUN
    if outer := outer_bar(bar, bars, epochs):
        return Scope.EPOCH if outer.made or bar.is_in_a_loop or counts_epochs(outer, epochs) else Scope.UNKNOWN
    if bar.is_in_a_loop:
        return Scope.EPOCH
    if epochs.number is not None and not epochs.is_fractional:
        return Scope.EPOCH if _cannot_span_the_epochs(bar, epochs) else Scope.UNKNOWN
    follows_another = any(other.at <= bar.began_at and other.has_run_beside_steps for other in bars if other is not bar)
    return Scope.UNKNOWN if follows_another else Scope.RUN


def counts_epochs(bar: Bar, epochs: Epochs) -> bool:
    extent = bar.extent
    keeps_to_its_epoch = bar.epoch is not None and abs(extent.done - bar.epoch) <= 1 and not bar.laps
    return extent.names_epochs or (keeps_to_its_epoch and (extent.total == epochs.total or bar.spans_epochs))


def is_inside_a_loop(frames: Sequence[Frame], has_outer_bar: bool) -> bool:
    """Decides from the stack of a step whether its bar is made anew by an outer loop."""
    own_frames = [frame for frame in frames if is_users(frame.file)]
    if any(not EVALUATION.isdisjoint(frame.name.lower().split("_")) for frame in own_frames):
        return False
    over_bars = [bool(_ITERATES_OVER_A_BAR.search(loop.header)) for frame in own_frames for loop in frame.loops]
    return any(over_bars[1:]) and (has_outer_bar or sum(over_bars) == 1)


def _is_training(bar: Bar, epochs: Epochs) -> bool:
    extent = bar.extent
    if extent.is_chore:
        return False
    says_so = bar.has_loss or bar.epoch is not None or extent.names_training or counts_epochs(bar, epochs)
    return bar.is_plan or bar.has_run_beside_steps or says_so


def _encloses(outer: Bar, inner: Bar, epochs: Epochs) -> bool:
    if outer is inner or outer.is_plan or inner.is_plan or outer.extent.is_chore or outer.laps:
        return False
    if outer.is_full and outer.at < inner.began_at:
        return False
    if counts_epochs(outer, epochs):
        return not counts_epochs(inner, epochs)
    keeps_step = inner.laps - 1 <= outer.made <= inner.laps + 1
    return (
        outer.extent.is_drawn and outer.order < inner.order and outer.extent.total != inner.extent.total and keeps_step
    )


def _cannot_span_the_epochs(bar: Bar, epochs: Epochs) -> bool:
    """Judges a bar that has not yet met the end of an epoch."""
    extent, total = bar.extent, epochs.total
    if extent.is_within_epoch or total == 1:
        return True
    if total is None:
        return False
    is_behind = extent.done < ((epochs.completed or 0) - 1) * extent.total / total
    return is_behind or extent.total % total != 0
