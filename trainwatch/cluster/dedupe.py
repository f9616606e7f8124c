"""Whether the incidents of two watchers have one root cause, and which of them tells it better."""

from trainwatch.model.incident import Incident
from trainwatch.model.kinds import KINDS

# Of two ranks that both seem stuck, the later here may well be waiting for the earlier.
STALL_ORDER = (
    *KINDS["stall"].causes[: KINDS["stall"].causes.index("deadlock") + 1],
    *("gpu_wait", "busy_loop", "blocked_io", "native_call", "unknown", "polling"),
)
_OF_THE_WHOLE_JOB = ("stall", "crash", "slowdown", "loss")


def have_one_root(first: Incident, second: Incident) -> bool:
    if first.kind != second.kind:
        return False
    # A scheduler's job may also be a sweep of separate trainings.
    if first.kind in _OF_THE_WHOLE_JOB and all(each.job and each.job.has_ranks_elsewhere for each in (first, second)):
        return True
    a, b = first.culprit, second.culprit
    if a and b and first.kind == "gpu_fault":
        return first.cause == second.cause and a.gpu_uuid == b.gpu_uuid
    in_other_places = a and b and a.file and b.file and (a.function, a.line) != (b.function, b.line)
    return first.cause == second.cause and not in_other_places


def explains_an_end(incident: Incident) -> bool:
    return incident.status == "open" and incident.kind in ("stall", "crash") and not incident.is_secondhand


def only_echoes(later: Incident, earlier: Incident) -> bool:
    """The first crash absorbs its peers', and a stall the timeouts and broken connections that end it."""
    return later.is_secondhand and earlier.kind in ("stall", "crash") and later.kind in ("stall", "crash")


def tells_better(new: Incident, old: Incident) -> bool:
    return _weight(new) > _weight(old)


def _weight(incident: Incident) -> tuple[int, ...]:
    knows = (not incident.is_secondhand, incident.cause != "unknown")
    if incident.kind == "stall" and incident.cause in STALL_ORDER:
        return (*knows, -STALL_ORDER.index(incident.cause), incident.culprit is not None)
    if incident.kind in ("slowdown", "loss") and incident.cause in KINDS[incident.kind].causes:
        return (*knows, -KINDS[incident.kind].causes.index(incident.cause))
    # Among crashes that are equally sure, the first to be told is the first that happened.
    names_it = bool(incident.culprit and (incident.kind == "crash" or incident.culprit.file))
    return (*knows, ("low", "medium", "high").index(incident.confidence), names_it)
