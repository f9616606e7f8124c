"""Decides when a loss has been bad for long enough."""

from typing import NamedTuple

from trainwatch.history.history import History
from trainwatch.history.losses import Episode, Series
from trainwatch.model.kinds import LossCause

# Mixed precision overflows for a step or two and goes on, and a hard batch gives a spike of a few values.
NON_FINITE_VALUES = 3
HIGH_VALUES = 5
# One good value may be luck, and would open and resolve the same incident again and again.
VALUES_TO_RECOVER = 5
# A job that prints this many bad values in a row has shown enough, however little time that took.
VALUES_THAT_NEED_NO_HOLD = 500
# A large reward that is found late lifts a value loss to a new level. One that runs away keeps growing from there.
ADVERSARIAL_RUNS_AWAY_BY = 10


class BadLoss(NamedTuple):
    """A loss to report, with the run of bad values that shows it."""

    cause: LossCause
    series: Series
    episode: Episode


def bad_loss(history: History, at_end: bool) -> BadLoss | None:
    """Returns a loss that is not finite if there is one, and otherwise one that has diverged."""
    hold_s = history.settings.loss.hold_s
    latest_first = list(history.output.losses.series.values())[::-1]
    for series in latest_first:
        if series.non_finite and _stays_non_finite(history, series, series.non_finite, at_end):
            return BadLoss("non_finite", series, series.non_finite)
    for series in latest_first:
        if series.too_high and not series.non_finite and _diverges(series, series.too_high, hold_s, at_end):
            return BadLoss("diverging", series, series.too_high)
    return None


def has_recovered(series: Series) -> bool:
    return series.good_in_a_row >= VALUES_TO_RECOVER


def _stays_non_finite(history: History, series: Series, episode: Episode, at_end: bool) -> bool:
    # At the job's end no more values will come, so any second sign has to do.
    has_second_sign = episode.count > 1 or series.too_high is not None or bool(history.output.failures.unresolved)
    if episode.confirmed or (at_end and has_second_sign):
        return True
    # Nothing recovers from NaN weights, so this needs less time than a divergence.
    return _has_lasted(episode, NON_FINITE_VALUES, history.settings.loss.hold_s / 2, at_end)


def _diverges(series: Series, episode: Episode, hold_s: float, at_end: bool) -> bool:
    if series.is_adversarial and episode.last.value < ADVERSARIAL_RUNS_AWAY_BY * episode.first.value:
        return False
    return _has_lasted(episode, HIGH_VALUES, hold_s, at_end)


def _has_lasted(episode: Episode, values: int, seconds: float, at_end: bool) -> bool:
    if episode.count < values:
        return False
    return at_end or episode.last.t - episode.first.t >= seconds or episode.count >= VALUES_THAT_NEED_NO_HOLD
