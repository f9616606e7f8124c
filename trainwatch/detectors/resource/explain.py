"""Writes the incidents for descriptors, threads and file systems that run out."""

import re

from trainwatch.detectors.context import culprit_of, new_incident
from trainwatch.detectors.growth.forecast import begin_incident
from trainwatch.detectors.growth.symptoms import Growth
from trainwatch.history.bursts import Burst
from trainwatch.history.gauges import SHM, Gauge, GaugeName
from trainwatch.history.history import History
from trainwatch.model import words
from trainwatch.model.incident import Incident, place_culprit
from trainwatch.model.kinds import Kind, ResourceCause
from trainwatch.model.records import Inspection
from trainwatch.model.usage import SHARED_TENSORS, Group
from trainwatch.model.words import sentence
from trainwatch.parse.user_code import where

KIND: Kind = "resource"
FOUND_SHARE = 0.25  # of the growth, in the job's own folders


def cause_of(gauge: Gauge) -> ResourceCause:
    by_gauge: dict[GaugeName, ResourceCause] = {GaugeName.DESCRIPTORS: "file_descriptors", GaugeName.THREADS: "threads"}
    return by_gauge.get(gauge.name, "shm" if gauge.path == SHM else "disk")


def write_incident(history: History, growth: Growth, inspection: Inspection | None) -> Incident:
    groups = inspection.groups if inspection else []
    incident = _filling(history, growth, groups) if growth.gauge.path else _counting_up(history, growth, groups)
    if not groups and not growth.gauge.path:
        incident.unseen.append(f"what they are: {(inspection and inspection.failure) or 'they could not be listed'}")
    return incident


def is_in_own_folders(growth: Growth, inspection: Inspection | None) -> bool:
    """Anyone may have written what is new in /dev/shm."""
    return growth.gauge.path != SHM and _filled_folder(growth, inspection.groups if inspection else []) is not None


def _filled_folder(growth: Growth, groups: list[Group]) -> Group | None:
    def amount(group: Group) -> int:
        return group.size_bytes if growth.gauge.unit == "bytes" else group.count

    top = max(groups, key=amount, default=None)
    plenty = 10**9 if growth.gauge.unit == "bytes" else 2000  # only so many files are listed
    return top if top and amount(top) >= min(FOUND_SHARE * growth.trend.rise, plenty) else None


def _counting_up(history: History, growth: Growth, groups: list[Group]) -> Incident:
    process, cause = history.processes.known(growth.pid or 0), cause_of(growth.gauge)
    name = sentence(history.processes.name(process)) if process else "The job"
    latest = growth.gauge.series.recent[-1]
    count = f"{latest.detail.by_pid.get(growth.pid or 0, latest.value):.0f}"
    what = f"{name} has {count} {'threads' if cause == 'threads' else 'descriptors open'}, and gains"
    incident = begin_incident(history, growth, KIND, cause, what)
    incident.culprit = culprit_of(history, process) if process else None
    top = groups[0] if groups else Group("", 0)
    if cause == "threads":
        at = f", at {where(top.place)}" if top.place else ""
        found = f'About {top.count} of them are named "{top.name}"{at}.'
        incident.advice = ["Make the thread, executor or client once, or shut each one down before making the next."]
        if incident.culprit:
            place_culprit(incident.culprit, top.place)
    else:
        found = f"{top.count} of them are {top.name}" + (f", such as {top.example}." if top.example else ".")
        incident.advice = [
            "Store .clone() of what you keep from a batch: each kept tensor holds a descriptor."
            if top.name == SHARED_TENSORS
            else "Close each after use, as a `with` block does. A higher `ulimit -n` only puts it off."
        ]
    incident.evidence[:0] = [found] * bool(groups)
    return incident


def _filling(history: History, growth: Growth, groups: list[Group]) -> Incident:
    gauge = growth.gauge
    what = f"{gauge.path} is filling at" if gauge.path == SHM else f"The file system of {gauge.path} is filling at"
    in_bytes = gauge.unit == "bytes"
    what = what if in_bytes else f"The file system of {gauge.path} runs out of inodes: its files grow by"
    incident = begin_incident(history, growth, KIND, cause_of(gauge), what)
    if top := _filled_folder(growth, groups):
        incident.evidence.insert(0, _describe(top))
        incident.advice = [f"Delete what is no longer needed in {top.name}, and keep fewer of those files."]
    else:
        incident.confidence = "medium"
        if growth.is_own:
            incident.evidence.append(
                "The job writes about that much, counting pipes and sockets, but the files were not found."
            )
        incident.advice = [f"See what is new there (du -x {gauge.path}), and which deleted files are open (lsof +L1)."]
    if not in_bytes:
        incident.advice.append("It runs out of files, not of bytes: pack small files into archives.")
    if gauge.path == SHM:
        incident.advice.append("In a container, --shm-size makes it larger.")
    if growth.is_own:
        _blame_the_writer(history, incident)
    else:  # New files in a folder such as /tmp may be anyone's.
        incident.confidence = "medium"
        incident.evidence.append("The job's own writes do not account for it, so it may be another program.")
    return incident


def no_room_for(history: History, gauge: Gauge, burst: Burst, inspection: Inspection | None) -> Incident | None:
    """None unless such writes recur, or the file's name is numbered, so that the next will not replace it."""
    alike = sum(0.5 < each.size_bytes / burst.size_bytes < 2 for each in history.gauges.bursts[gauge.path].ended)
    groups = [each for each in inspection.groups if each.size_bytes >= burst.size_bytes / 2] if inspection else []
    if not groups or (alike < 2 and not re.search(r"\d", groups[0].example.removeprefix(groups[0].name.rstrip("*")))):
        return None
    size, free = words.size(burst.size_bytes), words.size(gauge.room)
    headline = f"Another large write will not fit: the last took {size}, and {gauge.path} has {free} free"
    incident = new_incident(history, KIND, cause_of(gauge), headline, began_at=burst.ended_at)
    incident.confidence = "medium"
    incident.evidence = [_describe(groups[0]), "The next fits only if the job deletes or replaces an old one."]
    incident.advice = [
        f"If these are checkpoints, or more will come, free at least {size} now, as in {groups[0].name}."
    ]
    _blame_the_writer(history, incident)
    return incident


def _describe(group: Group) -> str:
    files = words.count(group.count, "new file")
    return f"{group.name} has {files} of {words.size(group.size_bytes)} in all, such as {group.example}."


def _blame_the_writer(history: History, incident: Incident) -> None:
    held = history.gauges.latest.processes if history.gauges.latest else []
    most = max(held, key=lambda each: (each.written_bytes or 0) + each.shared_bytes, default=None)
    if most and (process := history.processes.known(most.pid)):
        incident.culprit = culprit_of(history, process)
