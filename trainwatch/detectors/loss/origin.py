"""Writes into an incident where the first NaN came from: the step, the rank, the sample or the operator, the line."""

from typing import NamedTuple

from trainwatch.detectors.context import culprit_of
from trainwatch.detectors.loss.operators import advice_on
from trainwatch.detectors.loss.probed import current_nans, first_nan
from trainwatch.detectors.warnings import quote
from trainwatch.ecosystem.warnings import Topic
from trainwatch.history.history import History
from trainwatch.history.nans import ProbedNan
from trainwatch.history.warnings import SeenWarning
from trainwatch.model import words
from trainwatch.model.incident import Culprit, Incident, place_culprit
from trainwatch.model.nans import NanOrigin
from trainwatch.parse.user_code import is_users

# A loss that is this many times its first value has run away, and the operator that overflows is not at fault.
RUN_AWAY_FACTOR = 100.0
_TRACED_FRAMEWORKS = ("torch", "jax", "tensorflow")
_TRACE = "To have the operator and its line named, run the job again with `trainwatch run --trace-nan`."
_LOWER_THE_RATE = "Lower the learning rate or clip gradients, and check that the inputs and the targets are scaled."
_READ_LATE = "On a GPU the loss is read after its step is over, so that the job never waits, and less is known."
_BEFORE_A_LATE_READ = {
    "finite_weights": "The weights were finite at that step, so it came from the batch or from the forward pass.",
    "finite_sample": "A sample of the weights was finite at that step, which points to the batch or the forward pass.",
}


class _Account(NamedTuple):
    """What happened at the first bad step. `what` ends the headline."""

    what: str
    evidence: list[str]
    advice: list[str]
    is_complete: bool  # `--trace-nan` would add nothing.


def add_origin(incident: Incident, history: History, has_risen: bool) -> None:
    """Puts the origin before what the log showed. Without one, it only offers the way to find it.

    If the log shows that the loss or the gradient norm `has_risen`, the advice on that comes first. An operator with
    no finite gradient goes before it, since the norm also rises as that operator's input nears the bad point.
    """
    nan = first_nan(history)
    if nan is None or nan.origin is None:
        if _can_trace(history) and not (incident.culprit and incident.culprit.file):
            incident.advice.insert(1, _TRACE)
        return
    origin, account = nan.origin, _account_of(nan.origin)
    incident.origin, incident.origin_step = origin.origin, origin.step or None
    incident.culprit = _culprit(history, nan, origin)
    warning = _warning_at_the_time(history, origin) if origin.reason == "outside" else None
    if warning:
        account = _blame_warned_line(incident, history, origin, warning)
    if has_risen and origin.origin == "backward" and origin.operator:
        account = account._replace(advice=[*account.advice, f"The log also showed a rise. {incident.advice[0]}"])
    elif has_risen and origin.origin != "data":
        account = account._replace(advice=[incident.advice[0], *account.advice])
    elif _has_run_away(origin):
        rise = f"Before that, the loss had risen from {origin.first_loss:.3g} to {origin.last_loss:.3g}."
        account = account._replace(evidence=[*account.evidence, rise], advice=[_LOWER_THE_RATE], is_complete=True)
    rank = "" if incident.culprit.rank is None else f" on rank {incident.culprit.rank}"
    when = f"{_at_step(origin)}{rank}"
    incident.headline = f"The loss is not finite. It began{when}{account.what if when else account.what.lstrip(',')}"
    incident.evidence = [*account.evidence, *_on_weights(origin), *incident.evidence]
    offer = [] if account.is_complete or not _can_trace(history) else [_TRACE]
    # The first advice from the log is its guess at the source, and the rest is about resuming.
    incident.advice = [*(account.advice or incident.advice[:1]), *offer, *incident.advice[1:]]
    _narrow_first_bad_step(incident, origin.step)


def add_origin_to_crash(incident: Incident, history: History) -> None:
    """A job may check its values, or be unable to sample from them, and so end at its first NaN."""
    nan = first_nan(history)
    if nan and nan.origin and nan.has_bad_weights:
        account = _account_of(nan.origin)
        incident.evidence.append(
            f"The weights were not finite by then. That began{_at_step(nan.origin)}{account.what}."
        )
        incident.advice += account.advice if account.is_complete else [*account.advice, _TRACE]


def _can_trace(history: History) -> bool:
    processes = [*history.processes.live.values(), *history.processes.dead]
    is_supported = any(process.info.framework in _TRACED_FRAMEWORKS for process in processes)
    return is_supported and not history.settings.probe.trace_nan


def _culprit(history: History, nan: ProbedNan, origin: NanOrigin) -> Culprit:
    """Ranks share their gradients. So one of several is blamed only for what was seen in its own batch or graph."""
    process = history.processes.known(nan.pid)
    is_own = origin.origin in ("data", "forward") or bool(origin.operator)
    is_alone = len(current_nans(history)) == 1 and not history.peers.has_ranks_elsewhere
    culprit = culprit_of(history, process) if process and (is_own or is_alone) else Culprit(history.started.host)
    place_culprit(culprit, origin.place)
    culprit.operator = origin.operator or None
    culprit.sample_index = origin.samples[0] if origin.samples else None
    return culprit


def _account_of(origin: NanOrigin) -> _Account:
    match origin.origin:
        case "data" if origin.reason != "fed":
            return _of_data(origin)
        case "data" | "forward":
            return _of_forward_pass(origin)
        case "backward":
            return _of_backward_pass(origin)
        case "optimizer":
            return _of_optimizer(origin)
    if origin.reason == "initial":
        advice = "Check the checkpoint that was loaded, and any weight that is made with torch.empty() and never set."
        return _Account(": the weights were not finite before any update", [], [advice], is_complete=True)
    evidence = [_BEFORE_A_LATE_READ[origin.reason]] if origin.reason in _BEFORE_A_LATE_READ else []
    return _Account("", [*evidence, _READ_LATE] if origin.is_read_late else evidence, [], is_complete=False)


def _of_data(origin: NanOrigin) -> _Account:
    part = f"batch{origin.field}" if origin.field else "The batch"
    evidence = [f"{part} held {_value(origin)} when the loop got it."]
    samples = words.listed([str(index) for index in origin.samples])
    if not origin.samples:
        what, fix = "a batch", "Check the samples with isfinite(), and fix or drop the bad ones."
    else:
        what = f"sample{'s' if len(origin.samples) > 1 else ''} {samples} of the dataset"
        fix = f"Look at dataset[{origin.samples[0]}]. Fix or drop it, and check the other samples with isfinite()."
    if origin.samples and not origin.is_exact:
        evidence.append("The index is right if the loader's collate_fn keeps the order of the samples.")
    if origin.batch and not (origin.samples and origin.is_exact):
        evidence.append(f"The batch had the samples {words.listed([str(index) for index in origin.batch], 64)}.")
    return _Account(f", in the data: {what} held {_value(origin)}", evidence, [fix], is_complete=True)


def _of_forward_pass(origin: NanOrigin) -> _Account:
    advice = [text] if (text := advice_on(origin)) else []
    evidence = ["The weights were finite at that step."]
    where = ", in the data" if origin.origin == "data" else ", in the forward pass"
    if not origin.operator:
        return _Account(where, evidence, advice, is_complete=False)
    if origin.reason == "no_labels":
        what = f"{_operator(origin)} had no label that counts"
    elif origin.reason in ("outside", "fed"):
        what = f"{_operator(origin)} was given a value that was not finite"
        evidence.append("That value has no gradient, so the graph does not show what made it.")
    elif origin.is_exact:
        what = f"{_operator(origin)} made the first bad value"
    else:
        what = f"the graph points to {_operator(origin)}"
        evidence.append("Not every result is kept in the graph, so an operator near it may be the one.")
    if not advice and origin.is_exact:
        advice = [f"Its inputs were finite, so it most likely overflowed. {_LOWER_THE_RATE} Compute it in float32."]
    return _Account(f"{where}: {what}", evidence, advice, is_complete=origin.is_exact and bool(origin.place))


def _of_backward_pass(origin: NanOrigin) -> _Account:
    evidence = ["The loss of that step was finite, and a gradient was not."]
    if not origin.operator:
        advice = "Look for sqrt, a power, a norm or acos at the edge of its domain, and for where() over a bad value."
        return _Account(", in the backward pass", evidence, [advice], is_complete=False)
    what = f", in the backward pass: the gradient of {_operator(origin)} was {_value(origin, 'NaN', 'infinite')}"
    advice = advice_on(origin) or "Keep its input away from the points at which it has no gradient."
    return _Account(what, evidence, [advice], is_complete=bool(origin.place))


def _of_optimizer(origin: NanOrigin) -> _Account:
    step = f"the step of {origin.optimizer}" if origin.optimizer else "the optimizer's step"
    if origin.dtype == "float16":
        advice = "In float16 an epsilon of 1e-8 is 0. Keep the weights in float32, and use autocast for the speed."
    else:
        advice = "Check the learning rate, the epsilon, and any code that changes the weights after step()."
    evidence = ["The gradients of that step were finite."]
    return _Account(f": {step}{_at_place(origin)} left weights that are not finite", evidence, [advice], True)


def _on_weights(origin: NanOrigin) -> list[str]:
    if not origin.bad_weights:
        return []
    names = words.listed(origin.weights)
    how_many = f"{origin.bad_weights} of {words.count(origin.all_weights, 'parameter')}"
    return [f"{how_many} went bad, such as {names}." if origin.bad_weights > 1 else f"{how_many} went bad: {names}."]


def _warning_at_the_time(history: History, origin: NanOrigin) -> SeenWarning | None:
    """Returns a warning about a bad value from the user's code, if it first came with that step."""
    at = history.now - (history.unix_time - origin.unix_time)
    within_s = history.sample_lag_s + (history.step_s or 0.0)
    warnings = history.output.warnings.about(Topic.NON_FINITE)
    near = [seen for seen in warnings if abs(seen.first_at - at) <= within_s and is_users(seen.printed[1] or "<>")]
    return min(near, key=lambda seen: seen.first_at, default=None)


def _blame_warned_line(incident: Incident, history: History, origin: NanOrigin, warning: SeenWarning) -> _Account:
    """The line that made a value outside the graph is known only from its warning."""
    culprit, (_, file, line) = incident.culprit, warning.printed
    assert culprit and file
    culprit.file, culprit.line, culprit.source = file, line, warning.source
    culprit.function = culprit.operator = None
    if not incident.warning:
        quote(incident, history, warning)
    return _Account(
        f", in the forward pass, at {file.rpartition('/')[2]}:{line}",
        [f"The weights were finite. The bad value came into the graph at {_operator(origin)}."],
        ["Look there for 0/0, log(0), or the mean or the spread of too few values, as in a last batch of one."],
        is_complete=True,
    )


def _has_run_away(origin: NanOrigin) -> bool:
    first, last = origin.first_loss, origin.last_loss
    return bool(origin.origin != "data" and first and last and abs(last) > RUN_AWAY_FACTOR * max(abs(first), 1.0))


def _narrow_first_bad_step(incident: Incident, step: int) -> None:
    """The log may number its steps in another way, as after a resume. Then its own first bad step is kept."""
    printed, good = incident.first_bad_step, incident.last_good_step
    if printed is None:
        incident.first_bad_step = step or None
    elif (good or 0) < step < printed:
        incident.first_bad_step = step


def _value(origin: NanOrigin, nan: str = "a NaN", infinite: str = "an infinity") -> str:
    return nan if origin.value == "nan" else infinite


def _operator(origin: NanOrigin) -> str:
    return f"{origin.operator}(){_at_place(origin)}"


def _at_place(origin: NanOrigin) -> str:
    return f" at {origin.place.file.rpartition('/')[2]}:{origin.place.line}" if origin.place else ""


def _at_step(origin: NanOrigin) -> str:
    """A bad loss of unknown origin may have come of the update before it."""
    is_sure = origin.origin or origin.reason in ("initial", "finite_weights")
    return f" {'at' if is_sure else 'by'} optimizer step {origin.step}" if origin.step else ""
