"""What `--on any=...` does not cover."""

from trainwatch.detectors.slowdown.earlier_runs import MAY_BE_MEANT
from trainwatch.history.history import History
from trainwatch.model.incident import Incident


def may_be_acted_on(history: History, incident: Incident) -> bool:
    """A healthy job may slow down as its samples get longer, or leave its GPU for an evaluation on the CPU.

    Nothing that is measured tells that from a fault, so the job is stopped for it only if `--on` names the kind.
    """
    may_be_meant = incident.kind == "gpu_idle" or incident.cause in (*MAY_BE_MEANT, "straggler")
    settings = history.settings
    is_only_by_any = incident.kind not in settings.on and settings.action_for(incident.kind) != "none"
    return not (may_be_meant and is_only_by_any)
