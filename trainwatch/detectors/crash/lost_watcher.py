"""What the last readings say about a run that has no ending, because its watcher died too."""

from trainwatch.detectors import causality
from trainwatch.detectors.context import new_incident
from trainwatch.history.gauges import GaugeName, limit_name
from trainwatch.history.history import History
from trainwatch.model import words
from trainwatch.model.incident import Incident

TIGHT_SHARE = 0.05
DUE_WITHIN_SAMPLES = 16  # the last readings may not have reached the disk


def write_incident(history: History, machine_restarted: bool, earlier: list[tuple[str, Incident]]) -> Incident:
    """`earlier` has the run's open incidents, by name."""
    ending = "the machine went down" if machine_restarted else "trainwatch died, perhaps with the job"
    headline = f"The run has no ending: after {words.duration(history.now)}, {ending}"
    incident = new_incident(history, "crash", "unknown", headline)
    incident.confidence = "low"
    progress = history.progress
    if last := progress.last_line or progress.last_step:
        before = words.duration(history.now - (progress.stepped_at or 0.0))
        incident.evidence.append(f"The last step came {before} before the last reading: {last[:300]}")
    incident.advice = [
        "See the end of the previous boot's log (journalctl -b -1 -e). If it just stops, suspect the power or the heat."
        if machine_restarted
        else "Ask the scheduler (sacct -j JOB -o state,maxrss) or dmesg who killed it."
    ]
    _judge_memory(history, incident, machine_restarted)
    behind = causality.possible_causes(incident)
    names = [name for cause in behind for name, other in earlier if cause.matches(other)]
    incident.caused_by = next(iter(names), None)
    incident.unseen.append("what happened after the last reading")
    return incident


def _judge_memory(history: History, incident: Incident, machine_restarted: bool) -> None:
    if not history.gauges.headrooms:
        return
    memory, used = history.gauges.headrooms[-1][1], history.gauges.get(GaugeName.USED_MEMORY)
    left = f"{words.size(memory.room_bytes)} of {limit_name(memory)} was left"
    trends = used.series.trends() if used else []
    falls_fast = any(
        memory.room_bytes / each.rate <= DUE_WITHIN_SAMPLES * history.settings.sample_interval_s for each in trends
    )
    if not (falls_fast or memory.room_bytes < TIGHT_SHARE * memory.limit_bytes):
        incident.evidence.append(f"At the last reading {left}, and memory was not running out.")
        return
    rate = f", and it fell by {words.size(60 * trends[0].rate)} a minute" if trends else ""
    incident.evidence.insert(0, f"At the last reading only {left}{rate}.")
    incident.headline += ", as memory was running out" if falls_fast else ", with little memory left"
    incident.cause, incident.confidence = "unknown" if machine_restarted else "oom_kill", "medium"
    incident.advice = ["Keep less in memory, or ask for more. With --on resource=stop the job can save its work first."]
