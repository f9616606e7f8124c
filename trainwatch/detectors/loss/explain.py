"""Writes the incident for a loss that is not finite or has diverged. It speaks only of the values that were read."""

import math
from statistics import median_low

from trainwatch.detectors.context import new_incident, position
from trainwatch.detectors.loss import divergence
from trainwatch.detectors.loss.explain_order import Order, last_rate, number, what_moved_first
from trainwatch.detectors.loss.rule import NON_FINITE_VALUES
from trainwatch.detectors.warnings import quote
from trainwatch.ecosystem.warnings import Topic
from trainwatch.history.history import History
from trainwatch.history.losses import Episode, Point, Series
from trainwatch.model import words
from trainwatch.model.incident import Incident
from trainwatch.model.kinds import LossCause

# With fewer values than this, the incident does not claim that the loss was steady before it went bad.
VALUES_FOR_A_TREND = 5
LOSS_RISE_FACTOR = 3.0  # From batch to batch a healthy loss may double.
RATE_BEYOND_ANY_RECIPE = 100.0  # The highest in use, for LARS or for an LSTM under plain SGD, are about 30.
QUOTED_CHARS = 300  # A longer line would crowd out the rest of the incident.

_USUAL_SOURCES = "Look for log(0), a division by zero or an fp16 overflow."
_AFTER_DIVERGENCE = "Check the learning rate and its schedule at that point, and clip gradients."
_AFTER_RATE_ROSE = (
    "Keep the learning rate below {rate}, or warm up for longer. Check the schedule if it was not to rise."
)
_AFTER_GRADIENT_ROSE = "Lower the learning rate or clip gradients."
_AFTER_GRADIENT_OVERFLOWED = (
    "Clipping cannot fix a gradient that is not finite. Look for sqrt, a power, a norm or acos at the edge of its "
    "domain, or for an fp16 overflow."
)
_CHECK_LABELS = (
    "Print the labels of one batch. If all are -100 or masked, as when truncation cuts off every answer, the loss "
    "is 0/0."
)
_CHECK_REWARDS = "Check that the rewards differ between samples. Where all are equal, no sample has an advantage."
_CHECK_WARNED_LINE = (
    "That line made a NaN or an infinity, which is the likely source. Look there for 0/0, as from a constant column "
    "or an empty group, for log(0), or for an overflow."
)
_RESUME_EARLIER = "Checkpoints saved after the last finite loss may contain NaN weights, so resume from an earlier one."


def write_incident(history: History, cause: LossCause, series: Series, episode: Episode) -> Incident:
    incident = new_incident(history, "loss", cause, "", episode.first.t)
    subject = "The loss" if series.rank is None else f"The loss of rank {series.rank}"
    if cause == "diverging":
        _describe_divergence(incident, subject, series, episode)
    elif episode is series.zeros and not episode.hidden:
        _describe_zeros(incident, subject, series, episode)
    else:
        _describe_non_finite(incident, subject, episode)
        _advise_on_non_finite(incident, series, episode)
        _add_warning(incident, history, episode, has_risen_before(series, episode))
    # A scan may be given many files.
    where = f" in {series.source}" if history.started.mode == "scan" and len(history.output.streams) > 1 else ""
    incident.evidence.append(f'The first bad value{where} was in this line: "{episode.first.line[:QUOTED_CHARS]}".')
    incident.first_bad_step = episode.first.step
    incident.last_good_step = episode.before.step if episode.before else None
    return incident


def describe_recovery(series: Series) -> str:
    return f"The loss has recovered to {series.recent[-1]:.4g}." if series.recent else "The loss is finite again."


def _describe_divergence(incident: Incident, subject: str, series: Series, episode: Episode) -> None:
    rise = series.curve.rise
    lasted = f"{_since(episode)}, for {words.count(episode.count, 'value')}"
    if rise and episode is rise.episode:
        low, high = rise.settled, divergence.level_of(rise)
        settled = f" and got down to {number(low)}" if number(low) != number(rise.start) and low < rise.start else ""
        incident.evidence = [f"The loss began at {number(rise.start)}{settled}. It has been far above that{lasted}."]
        if not divergence.is_certain(rise):
            incident.confidence = "medium"
    else:
        low, high = _best(series), episode.last.value
        incident.evidence = [f"The loss has been far above both its best and its starting level{lasted} in a row."]
    incident.headline = f"{subject} has diverged: it rose from {number(low)} to {number(high)}"
    climb = _climb(series) or episode
    order = what_moved_first(climb, is_finite=True)
    incident.evidence += order.evidence
    last_good = _position(climb.before) if climb.before else ""
    before = f"{last_good} or earlier" if last_good else "before the rise"
    incident.advice = [_advice_on_rise(order, climb) or _AFTER_DIVERGENCE, f"Resume from a checkpoint from {before}."]


def _describe_zeros(incident: Incident, subject: str, series: Series, episode: Episode) -> None:
    incident.headline = f"{subject} and the gradient norm have been exactly 0 from the start, so nothing is learned"
    incident.evidence = [f"All {episode.count} logged losses were 0, and so was every gradient norm beside them."]
    if series.is_adversarial:
        incident.confidence = "medium"
        incident.advice = [_CHECK_REWARDS]
    else:
        incident.evidence.append("A 0 may hide a NaN, as the Transformers Trainer's does when no label counts.")
        incident.advice = [_CHECK_LABELS]


def _climb(series: Series) -> Episode | None:
    """Returns the run of high values that began first, if the last finite value was part of one."""
    rise = series.curve.rise
    if rise and (series.too_high is None or rise.episode.count >= series.too_high.count):
        return rise.episode
    return series.too_high


def _advice_on_rise(order: Order, episode: Episode) -> str | None:
    if (rate := last_rate(episode)) is not None and rate >= RATE_BEYOND_ANY_RECIPE:
        return f"Check the learning rate of {number(rate)}. Its exponent may lack a minus sign."
    if order.rate:
        return _AFTER_RATE_ROSE.format(rate=number(order.rate.highest_finite))
    return _AFTER_GRADIENT_ROSE if order.gradient else None


def _describe_non_finite(incident: Incident, subject: str, episode: Episode) -> None:
    if episode.hidden:
        state = "has probably been NaN"
        shown_by = "the validation loss" if episode.confirmed else "the gradient norm"
        incident.evidence.append(
            f"The loss is printed as {episode.last.value:g}, but {shown_by} is not finite. "
            "The printed value may hide a NaN."
        )
    elif episode.is_empty:
        state = "has probably been NaN"
        incident.confidence = "medium"
        incident.evidence.append(
            "The loss column is empty from there on. pandas writes an empty cell both for NaN and for a missing value."
        )
    else:
        state = f"has been {_name_values(episode)}"
        incident.evidence.append(f"{_last_losses_were(episode.count)} NaN or infinite.")
        if episode.confirmed:
            incident.evidence.append("The validation loss is not finite either.")
        elif episode.count < NON_FINITE_VALUES:
            incident.confidence = "medium"
    incident.headline = f"{subject} {state}{_since(episode)}"
    if last_finite := episode.before:
        at = f" at {_position(last_finite)}" if _position(last_finite) else ""
        incident.headline += f"; its last finite value was {last_finite.value:.4g}{at}"


def _name_values(episode: Episode) -> str:
    first, last = episode.first.value, episode.last.value
    if math.isnan(first) and math.isnan(last):
        return "NaN"
    return str(last) if first == last else "NaN or infinite"


def has_risen_before(series: Series, episode: Episode) -> bool:
    """Decides whether the loss or the gradient norm rose before the values stopped being finite."""
    gradient = what_moved_first(episode, is_finite=False).gradient
    return bool(_loss_rise(series, _real_points(series, episode)) or (gradient and not gradient.only_overflowed))


def _advise_on_non_finite(incident: Incident, series: Series, episode: Episode) -> None:
    """Says what rose before the loss stopped being finite, which decides the advice."""
    points = _real_points(series, episode)
    loss_rise = _loss_rise(series, points)
    climb = _climb(series) if loss_rise else None
    order = what_moved_first(climb or episode, is_finite=climb is not None)
    if loss_rise:
        incident.evidence.append(f"Before that, the loss had risen {loss_rise}.")
    incident.evidence += order.evidence
    # A bad batch may come in a warm-up as at any other time, so a rising rate alone does not decide the advice.
    if has_risen_before(series, episode) or (last_rate(episode) or 0.0) >= RATE_BEYOND_ANY_RECIPE:
        advice = _advice_on_rise(order, climb or episode) or _AFTER_GRADIENT_ROSE
    elif order.gradient:
        advice = _AFTER_GRADIENT_OVERFLOWED
    elif episode.before is None:
        advice = (
            "No finite value was read. If the loss was bad from the first step, check the inputs, the labels and the "
            "loaded weights."
        )
    elif len(points) < VALUES_FOR_A_TREND:
        advice = f"Too few values were read to tell if the loss rose first. Check the learning rate. {_USUAL_SOURCES}"
    else:
        losses = [point.value for point in points]
        incident.evidence.append(
            f"The {len(losses)} values before that were between {min(losses):.3g} and {max(losses):.3g}."
        )
        advice = f"Check the batches and the learning rate just after the last finite value. {_USUAL_SOURCES}"
    incident.advice = [advice, _RESUME_EARLIER]


def _add_warning(incident: Incident, history: History, episode: Episode, has_risen: bool) -> None:
    """Quotes a warning about a value that is not finite. One that came after the first bad loss is only its effect."""
    lag_s = history.sample_lag_s
    earlier = [
        seen for seen in history.output.warnings.about(Topic.NON_FINITE) if seen.first_at <= episode.first.t + lag_s
    ]
    if not earlier:
        return
    last_good_at = episode.before.t - lag_s if episode.before else -math.inf
    just_before = [seen for seen in earlier if seen.last_at >= last_good_at]
    # A warning from before the training is about its data, and a bad row may come up in any later batch.
    about_data = [] if has_risen else [seen for seen in earlier if seen.last_at <= (history.training_since or 0.0)]
    if suspects := just_before or about_data:
        # A scan has no clock, and so cannot tell which of them came first.
        quote(incident, history, min(suspects, key=lambda seen: seen.first_at), history.started.mode != "scan")
        if incident.culprit and not has_risen:
            incident.advice[0] = _CHECK_WARNED_LINE


def _last_losses_were(count: int) -> str:
    return "The last logged loss was" if count == 1 else f"The last {count} logged losses were"


def _real_points(series: Series, episode: Episode) -> list[Point]:
    """Returns the last finite values, without zeros that turned out to stand for NaN."""
    points = list(series.finite_points)
    if episode.hidden and episode.last.value == 0:
        while points and points[-1].value == 0:
            points.pop()
    return points


def _loss_rise(series: Series, points: list[Point]) -> str | None:
    """Returns "from X to Y" if the last finite loss was far above the earlier ones."""
    rise = series.curve.rise
    if series.too_high:
        low = _best(series)
    elif rise and divergence.is_far_too_high(rise):
        low = rise.settled
    else:
        low = median_low(point.value for point in points[: len(points) // 2]) if len(points) > 1 else 0.0
        if not 0 < LOSS_RISE_FACTOR * low < (points[-1].value if points else 0.0):
            return None
    return f"from {number(low)} to {number(points[-1].value)}" if points else None


def _best(series: Series) -> float:
    return min(series.best_level, series.first_value)


def _since(episode: Episode) -> str:
    began = _position(episode.first)
    return f" since {began}" if began else ""


def _position(point: Point) -> str:
    return position(point.step, point.epoch)
