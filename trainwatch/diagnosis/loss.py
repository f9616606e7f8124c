"""Writes the incident for a loss that has gone bad."""

from trainwatch.diagnosis.context import new_incident, position
from trainwatch.history.history import History
from trainwatch.history.losses import Episode, Point, Series
from trainwatch.model import words
from trainwatch.model.incident import Incident


def write_incident(history: History, cause: str, series: Series, episode: Episode) -> Incident:
    incident = new_incident(history, "loss", cause, "", episode.first.t)
    subject = "The loss" if series.rank is None else f"The loss of rank {series.rank}"
    since = f" since {_at(episode.first)}" if _at(episode.first) else ""
    values = words.count(episode.count, "value")
    if cause == "diverging":
        incident.headline = (
            f"{subject} has climbed from {min(series.best_level, series.first_value):.3g} to {episode.last.value:.3g}"
        )
        incident.evidence = [f"It has been far above both its best and its first values{since}: {values} in a row."]
        incident.advice = ["Check the learning rate and its schedule there, clip gradients, and resume from before it."]
    else:
        _describe_non_finite(incident, f"{subject} has been", since, series, episode)
    incident.evidence.append(f'The first such line: "{episode.first.line[:300]}".')
    incident.first_bad_step = episode.first.step
    incident.last_good_step = episode.before.step if episode.before else None
    return incident


def _describe_non_finite(incident: Incident, subject: str, since: str, series: Series, episode: Episode) -> None:
    before = episode.before
    incident.headline = f"{subject} {'nan' if episode.hidden else episode.last.value}{since}"
    if before:
        incident.headline += f"; it was last finite{' at ' * bool(_at(before))}{_at(before)} ({before.value:.4g})"
    incident.evidence = [f"{words.count(episode.count, 'value')} in a row, with no finite one after."]
    if episode.hidden:
        shown_by = "the validation loss" if episode.confirmed else "the gradient norm"
        incident.evidence = [f"It is printed as {episode.last.value:g}, which hides it, but {shown_by} is not finite."]
    elif episode.confirmed:
        incident.evidence.append("The validation loss is not finite either.")
    elif episode.count < 3:
        incident.confidence = "medium"
    if series.high:
        incident.evidence.append(f"Before that it had climbed from {min(series.best_level, series.first_value):.3g}.")
        check = "Lower the learning rate or clip gradients."
    elif before:
        check = "It came with no climb, so check that batch, and any log, division or fp16 overflow."
    else:
        check = "No finite value was seen, so check the inputs, the labels and the loaded weights."
    incident.advice = [check, "Checkpoints written since then are probably spoilt: resume from an earlier one."]


def _at(point: Point) -> str:
    return position(point.step, point.epoch)
