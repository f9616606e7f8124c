"""Whether to start a job again, and when the failure that it was started again for is behind it."""

from typing import NamedTuple

from trainwatch.history.history import History
from trainwatch.model import words
from trainwatch.model.incident import Incident
from trainwatch.model.records import Attempt

LONGEST_WAIT_S = 600.0
SAME_WITHIN_STEPS = 2  # the last step is read a moment before or after the failure


class Decision(NamedTuple):
    wait_s: float | None  # None: give up
    why: str


def attempt_ended_by(history: History, incident: Incident | None) -> Attempt:
    """`incident` is None where another node had it."""
    earlier = history.started.earlier
    return Attempt(earlier.number + 1 if earlier else 1, _failure(incident) if incident else "", *_reached(history))


def decide(history: History, incident: Incident | None) -> Decision:
    settings, earlier, ended = history.settings.restart, history.started.earlier, attempt_ended_by(history, incident)
    if incident and is_repeat(history, incident):
        why = "The same failure came back, and the job got no further than before, so it is not started again."
        return Decision(None, f"{why} Check that the script resumes from its checkpoint.")
    overview = history.peers.overview(history.now)
    if incident and overview and (overview.gone or overview.silent):
        return Decision(None, "Some of its ranks are gone for good, so it is not started again.")
    if ended.number > settings.budget:
        done = words.count(earlier.number if earlier else 0, "time")
        return Decision(
            None, f"The job has been restarted {done}, which is restart.budget, so it is not started again."
        )
    wait_s = min(settings.wait_s * 2 ** min(ended.number - 1, 20), max(settings.wait_s, LONGEST_WAIT_S))
    return Decision(wait_s, f"Restart {ended.number} of {settings.budget} follows in {words.duration(wait_s)}.")


def is_repeat(history: History, incident: Incident) -> bool:
    earlier = history.started.earlier
    if earlier is None or earlier.failure != _failure(incident):
        return False
    printed, optimizer_steps = _reached(history)
    if printed and earlier.printed:
        return printed <= earlier.printed
    # The probe counts from 0 in each attempt, so only the same count again shows the same spot.
    return not printed and (not optimizer_steps or abs(optimizer_steps - earlier.optimizer_steps) <= SAME_WITHIN_STEPS)


def is_past_earlier_failure(history: History) -> bool:
    earlier, (printed, optimizer_steps) = history.started.earlier, _reached(history)
    if earlier is None:
        return False
    if printed and earlier.printed:
        return printed > earlier.printed
    has_lasted = history.trained_at - (history.training_since or history.now) >= history.settings.restart.stable_after_s
    return has_lasted or optimizer_steps > earlier.optimizer_steps + SAME_WITHIN_STEPS


def _failure(incident: Incident) -> str:
    culprit = incident.culprit
    return f"{incident.kind}.{incident.cause} {culprit and culprit.file} {culprit and culprit.function}"


def _reached(history: History) -> tuple[tuple[float, float] | None, int]:
    position = history.output.losses.position
    is_known = position.step is not None or position.epoch is not None
    return (position.epoch or 0.0, position.step or 0.0) if is_known else None, history.most_optimizer_steps
