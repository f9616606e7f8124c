"""Writes the incident for memory that grows."""

import math
from collections import Counter

from trainwatch.detectors.context import culprit_of, name_gpu
from trainwatch.detectors.growth.forecast import begin_incident
from trainwatch.detectors.growth.symptoms import OWN_SHARE, Growth
from trainwatch.detectors.memory_growth.variables import explaining, name_variables
from trainwatch.history.gauges import GaugeName
from trainwatch.history.history import History
from trainwatch.model import words
from trainwatch.model.incident import Incident
from trainwatch.model.kinds import Kind, MemoryGrowthCause
from trainwatch.model.records import Inspection
from trainwatch.model.words import sentence
from trainwatch.parse import commands

KIND: Kind = "memory_growth"
MORE_PROCESSES = 3
MANY_OBJECTS = 10_000


def cause_of(growth: Growth) -> MemoryGrowthCause:
    if growth.gauge.name != GaugeName.PRIVATE_MEMORY:
        by_gauge: dict[GaugeName, MemoryGrowthCause] = {
            GaugeName.SHARED_MEMORY: "shared_memory",
            GaugeName.PROCESSES: "process_count",
            GaugeName.GPU_MEMORY: "gpu_memory",
        }
        return by_gauge[growth.gauge.name]
    first, middle, last = growth.trend.first.detail, growth.trend.middle.detail, growth.trend.last.detail
    in_survivors = sum(size - first.by_pid[pid] for pid, size in last.by_pid.items() if pid in first.by_pid)
    # Workers that were started once, early in the window, are not ever more.
    keep_coming = (
        last.process_count - first.process_count >= MORE_PROCESSES and last.process_count > middle.process_count
    )
    if keep_coming and in_survivors < OWN_SHARE * growth.trend.rise:
        return "process_count"
    return "copy_on_write" if growth.is_copying else "heap"


def write_incident(history: History, growth: Growth, inspection: Inspection | None) -> Incident:
    cause = cause_of(growth)
    if cause == "process_count":
        return _ever_more_processes(history, growth)
    process = history.processes.known(growth.pid or 0)
    name = history.processes.name(process) if process else "the job"
    alike = _growing_alike(growth)
    # The rate is that of all processes together.
    others = f", with {words.count(alike - 1, 'other')}," if alike > 1 else ""
    what = {
        "heap": f"The heap of {name}{others} grows by",
        "copy_on_write": f"{sentence(name)}{others} copies its parent's memory, at",
        "shared_memory": f"{sentence(name)} keeps ever more shared memory:",
        "gpu_memory": f"The GPU memory of {name} grows by",
    }[cause]
    incident = begin_incident(history, growth, KIND, cause, what)
    incident.culprit = culprit_of(history, process) if process else None
    if cause == "copy_on_write":
        _explain_copying(incident, inspection)
    else:
        name_variables(history, incident, growth, inspection)
    if growth.fills_reserve:
        incident.evidence.append(
            "It fills memory that it had allocated before, as a buffer made by empty() or zeros() does."
        )
    if cause == "gpu_memory" and (gpu := history.gauges.fullest_gpu):
        if not explaining(growth, inspection):
            # A caching allocator may fill the card, and then frees its cache rather than fail.
            incident.confidence = "medium"
            incident.unseen.append("how much of it is only the framework's cache, which it frees when the GPU is full")
        name_gpu(history, incident, gpu.uuid)
        return incident
    memory = history.gauges.latest and history.gauges.latest.memory
    if memory and memory.swap_bytes and growth.left_s < math.inf and growth.gauge.room == memory.room_bytes:
        incident.evidence.append(f"After that come {words.size(memory.swap_bytes)} of swap, which is far slower.")
    if cause != "shared_memory":  # Files in /dev/shm are mapped files too.
        incident.ruled_out = ["not the page cache or mapped files: they are not counted"]
    return incident


def _growing_alike(growth: Growth) -> int:
    before, after = growth.trend.first.detail.by_pid, growth.trend.last.detail.by_pid
    gains = [size - before[pid] for pid, size in after.items() if pid in before]
    largest = max(gains, default=0.0)
    return sum(each > 0 and each >= largest / 3 for each in gains)


def _explain_copying(incident: Incident, inspection: Inspection | None) -> None:
    incident.evidence.append(
        "RSS does not show it. Even reading a Python object changes its count, and so copies its page."
    )
    many = [each for each in inspection.variables if each.entries >= MANY_OBJECTS] if inspection else []
    data = "large lists or dicts"
    if many and incident.culprit:
        largest = max(many, key=lambda each: each.size_bytes)
        incident.culprit.variable, data = largest.path, f"`{largest.path}`"
        incident.evidence.append(
            f"Its largest container is {data}: {largest.entries:,} entries, about {words.size(largest.size_bytes)}."
        )
    incident.advice = [f"If the forked processes read {data}, keep that data in NumPy or Arrow arrays. Or fork fewer."]


def _ever_more_processes(history: History, growth: Growth) -> Incident:
    processes, first = history.processes, growth.trend.first
    new = [each for each in processes.live.values() if each.first_seen > first.t]
    new_pids = {each.pid for each in new}
    parents = Counter(each.parent for each in new if each.parent not in new_pids).most_common(1)
    parent = processes.known(parents[0][0]) if parents else None
    name = sentence(processes.name(parent)) if parent else "The job"
    what = "starts ever more processes" + (", whose memory grows by" if growth.gauge.unit == "bytes" else ":")
    incident = begin_incident(history, growth, KIND, "process_count", f"{name} {what}")
    incident.culprit = culprit_of(history, parent) if parent else None
    kinds = Counter(
        "DataLoader workers"
        if each.loader_worker
        else "Python workers"
        if processes.is_python_worker(each)
        else commands.script(each.info.command) or each.info.name
        for each in new
    ).most_common(1)
    mostly = f"; {kinds[0][1]} of the {len(new)} new ones are {kinds[0][0]}" if kinds else ""
    incident.evidence.insert(
        0, f"The job had {first.detail.process_count} processes and now has {len(processes.live)}{mostly}."
    )
    incident.advice = [
        "Make the Pool, DataLoader or subprocess once, or close and join each one before making the next."
    ]
    return incident
