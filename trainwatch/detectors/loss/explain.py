"""Writes the incident for a loss that has gone bad. It speaks only of the values that were read."""

import math
from collections.abc import Sequence
from statistics import median_low

from trainwatch.detectors.context import new_incident, position
from trainwatch.history.history import History
from trainwatch.history.losses import Episode, Point, Series
from trainwatch.model import words
from trainwatch.model.incident import Incident
from trainwatch.model.kinds import LossCause

VALUES_FOR_A_TREND = 5
# From batch to batch a healthy loss may double, and a healthy gradient norm swings further.
LOSS_RISE = 3.0
GRADIENT_RISE = 10.0

_LOWER_THE_RATE = "Lower the learning rate or clip gradients."
_USUAL_SOURCES = "any log, division or fp16 overflow"


def write_incident(history: History, cause: LossCause, series: Series, episode: Episode) -> Incident:
    incident = new_incident(history, "loss", cause, "", episode.first.t)
    subject = "The loss" if series.rank is None else f"The loss of rank {series.rank}"
    if cause == "diverging":
        _describe_climb(incident, subject, series, episode)
    else:
        _describe_non_finite(incident, subject, episode)
        _describe_what_came_before(incident, series, episode)
    # A scan may be given many files, and one file may hold many runs.
    where = f" in {series.source}" if history.started.mode == "scan" and len(history.output.streams) > 1 else ""
    incident.evidence.append(f'The first such value{where}: "{episode.first.line[:300]}".')
    incident.first_bad_step = episode.first.step
    incident.last_good_step = episode.before.step if episode.before else None
    return incident


def describe_recovery(series: Series) -> str:
    return f"The loss is back at {series.recent[-1]:.4g}." if series.recent else "The loss is finite again."


def _describe_climb(incident: Incident, subject: str, series: Series, episode: Episode) -> None:
    incident.headline = f"{subject} has climbed from {_best(series):.3g} to {episode.last.value:.3g}"
    incident.evidence = [
        f"It has been far above both its best and its first values{_since(episode)}: "
        f"the last {words.count(episode.count, 'value')} read."
    ]
    incident.advice = ["Check the learning rate and its schedule there, clip gradients, and resume from before it."]


def _describe_non_finite(incident: Incident, subject: str, episode: Episode) -> None:
    first, last, before = episode.first, episode.last, episode.before
    if episode.hidden:
        shown_by = "the validation loss" if episode.confirmed else "the gradient norm"
        state = "has probably been nan"
        incident.evidence = [f"It is printed as {last.value:g}, but {shown_by} is not finite, so that may hide a NaN."]
    elif episode.is_empty:
        state, incident.confidence = "has probably been nan", "medium"
        incident.evidence = ["Its cells are empty from there on. pandas writes that for NaN, and for a missing value."]
    else:
        state = f"has been {last.value}" if repr(first.value) == repr(last.value) else "has not been finite"
        incident.evidence = [f"{words.count(episode.count, 'value')} read since, with no finite one among them."]
        if episode.confirmed:
            incident.evidence.append("The validation loss is not finite either.")
        elif episode.count < 3:
            incident.confidence = "medium"
    incident.headline = f"{subject} {state}{_since(episode)}"
    if before:
        at = f" at {_at(before)}" if _at(before) else ""
        incident.headline += f"; it was last finite{at} ({before.value:.4g})"


def _describe_what_came_before(incident: Incident, series: Series, episode: Episode) -> None:
    points = list(series.finite_points)
    while episode.hidden and points and points[-1].value == episode.last.value == 0:
        points.pop()  # These zeros were taken for losses until the validation loss gave them away.
    losses = [point.value for point in points]
    norms = [point.gradient_norm for point in points if point.gradient_norm and math.isfinite(point.gradient_norm)]
    rises = []
    if series.too_high:
        rises.append(f"Before that it had climbed from {_best(series):.3g} to {series.too_high.last.value:.3g}.")
    elif rise := _rise(losses, LOSS_RISE):
        rises.append(f"Before that it had risen {rise}.")
    if rise := _rise(norms, GRADIENT_RISE):
        rises.append(f"Before that the gradient norm had risen {rise}.")
    incident.evidence += rises
    if rises:
        check = _LOWER_THE_RATE
    elif episode.before is None:
        check = "No finite value was read. If it began so, check the inputs, the labels and the loaded weights."
    elif len(losses) < VALUES_FOR_A_TREND:
        check = f"Too few values were read to tell if it climbed first. Check the learning rate, and {_USUAL_SOURCES}."
    else:
        incident.evidence.append(
            f"The {len(losses)} values read before that lay between {min(losses):.3g} and {max(losses):.3g}."
        )
        check = f"Check the batches since the last finite value, the learning rate there, and {_USUAL_SOURCES}."
    incident.advice = [check, "A checkpoint written since then may hold NaN weights: resume from an earlier one."]


def _rise(values: Sequence[float], factor: float) -> str | None:
    """How far the last value is above the usual one, if it is far."""
    if len(values) < 2:
        return None
    usual = median_low(values[: max(1, len(values) // 2)])
    return f"from {usual:.3g} to {values[-1]:.3g}" if 0 < factor * usual < values[-1] else None


def _best(series: Series) -> float:
    return min(series.best_level, series.first_value)


def _since(episode: Episode) -> str:
    return f" since {_at(episode.first)}" if _at(episode.first) else ""


def _at(point: Point) -> str:
    return position(point.step, point.epoch)
