"""A loss has gone bad once it stays so. A lone overflow and a spike that recovers do not."""

from trainwatch.history.history import History
from trainwatch.history.losses import Episode, Series
from trainwatch.model.kinds import LossCause

NON_FINITE_VALUES = 3
HIGH_VALUES = 5
ENOUGH_AT_ANY_PACE = 500
VALUES_TO_RECOVER = 5


def gone_bad(history: History, at_end: bool) -> tuple[LossCause, Series, Episode] | None:
    hold_s, all_series = history.settings.loss.hold_s, list(history.output.losses.series.values())[::-1]

    def has_held(episode: Episode, values: int, seconds: float) -> bool:
        long_enough = at_end or episode.last.t - episode.first.t >= seconds or episode.count >= ENOUGH_AT_ANY_PACE
        return episode.count >= values and long_enough

    for series in all_series:
        if episode := series.non_finite:
            # Nothing recovers from NaN weights, so that needs less time. At the end there is no more to wait for.
            last_word = at_end and (
                episode.count > 1 or series.high is not None or bool(history.output.failures.unresolved)
            )
            if episode.confirmed or last_word or has_held(episode, NON_FINITE_VALUES, hold_s / 2):
                return "non_finite", series, episode
    for series in all_series:
        if series.high and not series.non_finite and has_held(series.high, HIGH_VALUES, hold_s):
            return "diverging", series, series.high
    return None


def has_recovered(series: Series) -> bool:
    return series.good_in_a_row >= VALUES_TO_RECOVER
