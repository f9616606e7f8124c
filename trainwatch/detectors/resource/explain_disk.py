"""Writes the incidents for a file system that runs out of space or inodes."""

from trainwatch.detectors.context import culprit_of, new_incident
from trainwatch.detectors.growth.forecast import begin_incident
from trainwatch.detectors.growth.symptoms import Growth
from trainwatch.detectors.resource import disks
from trainwatch.history.bursts import Burst
from trainwatch.history.gauges import SHM, Gauge, GaugeName
from trainwatch.history.history import History
from trainwatch.model import words
from trainwatch.model.incident import Incident
from trainwatch.model.usage import Group


def write_incident(history: History, growth: Growth, folders: list[Group]) -> Incident:
    """Returns the incident for a file system that fills up steadily."""
    gauge = growth.gauge
    incident = begin_incident(history, growth, "resource", disks.cause_of(gauge), _opening(gauge))
    if folder := disks.filled_folder(growth, folders):
        incident.evidence.insert(0, _describe(folder))
        incident.advice = [f"Delete what you no longer need in {folder.name}, and keep fewer of those files."]
    else:
        incident.confidence = "medium"
        if growth.is_own:
            incident.evidence.append(
                "The job's writes (including those to pipes and sockets) are enough to explain the growth, "
                "but the new files were not found."
            )
        incident.advice = [
            f"Find the new files with `du -x {gauge.path}`, and deleted files that are still open with `lsof +L1`."
        ]
    if gauge.name is GaugeName.INODES:
        incident.advice.append("The limit is on the number of files, not their size: pack small files into archives.")
    if gauge.path == SHM:
        incident.advice.append(f"In a container, make {SHM} larger with --shm-size.")
    if growth.is_own:
        _blame_the_writer(history, incident)
    else:  # New files in a folder that other programs use too may be anyone's.
        incident.confidence = "medium"
        incident.evidence.append("The job's own writes do not explain the growth, so another program may cause it.")
    return incident


def write_checkpoint_incident(history: History, gauge: Gauge, write: Burst, folder: Group) -> Incident:
    """Returns the incident for a file system that has no room for another write like the last large one."""
    size, free = words.size(write.size_bytes), words.size(gauge.room)
    headline = f"Another large write will not fit: the last one took {size}, and {gauge.path} has only {free} free"
    incident = new_incident(history, "resource", disks.cause_of(gauge), headline, began_at=write.ended_at)
    incident.confidence = "medium"
    incident.evidence = [_describe(folder), "The next write fits only if the job deletes or replaces an old file."]
    incident.advice = [
        f"If these files are checkpoints, or more will follow, free at least {size} now, for example in {folder.name}."
    ]
    _blame_the_writer(history, incident)
    return incident


def _opening(gauge: Gauge) -> str:
    if gauge.name is GaugeName.INODES:
        return f"The file system of {gauge.path} is running out of inodes. New files take"
    return f"{SHM} is filling up at" if gauge.path == SHM else f"The file system of {gauge.path} is filling up at"


def _describe(folder: Group) -> str:
    files = words.count(folder.count, "new file")
    return f"{folder.name} has {files} ({words.size(folder.size_bytes)} in total), such as {folder.example}."


def _blame_the_writer(history: History, incident: Incident) -> None:
    usages = history.gauges.latest.processes if history.gauges.latest else []
    writer = max(usages, key=lambda usage: (usage.written_bytes or 0) + usage.shared_bytes, default=None)
    if writer and (process := history.processes.known(writer.pid)):
        incident.culprit = culprit_of(history, process)
