"""Writes the incidents for a process that has more and more threads or file descriptors."""

from trainwatch.detectors.context import culprit_of
from trainwatch.detectors.growth.forecast import begin_incident
from trainwatch.detectors.growth.symptoms import Growth
from trainwatch.history.history import History
from trainwatch.model import words
from trainwatch.model.incident import Incident, place_culprit
from trainwatch.model.kinds import ResourceCause
from trainwatch.model.records import Inspection
from trainwatch.model.usage import Group
from trainwatch.parse.user_code import where


def write_threads_incident(history: History, growth: Growth, inspection: Inspection | None) -> Incident:
    incident = _begin(history, growth, "threads", "threads")
    incident.advice = [
        "Create the thread, executor or client only once, or shut each one down before you create the next."
    ]
    if largest := _largest_group(incident, inspection, "threads"):
        location = f", and are at {where(largest.place)}" if largest.place else ""
        incident.evidence.insert(0, f'About {largest.count} of the threads are named "{largest.name}"{location}.')
        if incident.culprit:
            place_culprit(incident.culprit, largest.place)
    return incident


def write_descriptors_incident(history: History, growth: Growth, inspection: Inspection | None) -> Incident:
    incident = _begin(history, growth, "file_descriptors", "open file descriptors")
    largest = _largest_group(incident, inspection, "descriptors")
    if largest:
        example = f", such as {largest.example}" if largest.example else ""
        incident.evidence.insert(0, f"{largest.count} of the descriptors are {largest.name}{example}.")
    if largest and largest.is_shared_tensors:
        advice = "Call .clone() on what you keep from a batch. Otherwise each kept tensor holds a file descriptor."
    else:
        advice = (
            "Close each file, socket or pipe after use, for example in a `with` block. "
            "A higher `ulimit -n` only delays the failure."
        )
    incident.advice = [advice]
    return incident


def _begin(history: History, growth: Growth, cause: ResourceCause, noun: str) -> Incident:
    process = history.processes.known(growth.pid or 0)
    who = words.sentence(history.processes.name(process)) if process else "The job"
    latest = growth.gauge.series.recent[-1]
    count = latest.detail.by_pid.get(growth.pid or 0, latest.value)
    incident = begin_incident(history, growth, "resource", cause, f"{who} has {count:.0f} {noun}, and gains")
    incident.culprit = culprit_of(history, process) if process else None
    return incident


def _largest_group(incident: Incident, inspection: Inspection | None, noun: str) -> Group | None:
    """Returns the largest group. If there is none, it notes the reason in the incident."""
    if inspection and inspection.groups:
        return inspection.groups[0]
    failure = inspection.failure if inspection else None
    incident.unseen.append(f"what the {noun} are for: {failure or 'they could not be listed'}")
    return None
