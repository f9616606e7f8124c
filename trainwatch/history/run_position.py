"""Says how far the run has got, in the unit in which its step time is measured."""

from typing import TYPE_CHECKING, NamedTuple

from trainwatch.history.outlook import StepsNow
from trainwatch.model.step_stats import StepUnit

if TYPE_CHECKING:
    from trainwatch.history.history import History


class RunPosition(NamedTuple):
    """The step, counted over the whole run, and the mean time of one with every pause included."""

    step: float | None
    mean_step_s: float | None
    unit: StepUnit = "step"


def run_position(history: "History") -> RunPosition:
    counters, optimizer_steps = history.step_counters, history.optimizer_steps
    counter, printed_step = counters.latest_best, history.output.losses.shown.step
    if counter is None:
        return RunPosition(optimizer_steps.total or printed_step, None)
    if _goes_by_the_probe(history):
        step = max(optimizer_steps.total, counters.resumed_step() or 0.0)
        return RunPosition(step, optimizer_steps.mean_step_s)
    return RunPosition(
        counter.whole_run_step if counter.unit == "step" else printed_step, counter.mean_step_s, counter.unit
    )


def steps_now(history: "History") -> StepsNow:
    """Returns the count with which the job's progress bars are compared."""
    counter, losses = history.step_counters.latest_best, history.output.losses.count
    probe = history.optimizer_steps
    # The probe's counter becomes the best one only at its second reading.
    if _goes_by_the_probe(history) or (probe.total and counter and not counter.has_kept_advancing(since=probe.at)):
        return StepsNow(probe.total, None, 0, losses)
    if counter is None or counter.unit != "step":
        return StepsNow(None, "", 0, losses)
    if not counter.says_training:  # It is only a bar that repeats, as that of an evaluation does too.
        return StepsNow(None, counter.name, 0, losses)
    return StepsNow(counter.whole_run_step, counter.name, counter.stride, losses)


def _goes_by_the_probe(history: "History") -> bool:
    counter, optimizer_steps = history.step_counters.latest_best, history.optimizer_steps
    if counter is None:
        return optimizer_steps.total > 0
    # In a sweep, a trial's reports or the table of its results may be the best counter once the trial has ended.
    trains_without_probe = counter.has_kept_advancing(since=optimizer_steps.at)
    counted = counter.whole_run_step if counter.unit == "step" else counter.steps
    return counter.is_probe or (optimizer_steps.total > counted and not trains_without_probe)
