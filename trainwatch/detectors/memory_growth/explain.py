"""Writes the incident for memory that grows."""

import math
from collections import Counter

from trainwatch.detectors.context import culprit_of, name_gpu
from trainwatch.detectors.growth.forecast import begin_incident
from trainwatch.detectors.growth.symptoms import Growth
from trainwatch.detectors.memory_growth.cause import cause_of
from trainwatch.detectors.memory_growth.explain_variables import add_variables
from trainwatch.detectors.memory_growth.variables import explaining
from trainwatch.history.history import History
from trainwatch.history.processes import Process, Processes
from trainwatch.model import words
from trainwatch.model.incident import Incident
from trainwatch.model.kinds import MemoryGrowthCause
from trainwatch.model.records import Inspection
from trainwatch.parse import commands

# These values are our choices.
FEWEST_COPIED_ENTRIES = 10_000  # A smaller container has too few objects to be a likely cause of the copying.
ALIKE_FROM_SHARE = 1 / 3  # A process is counted as growing too if it gains this share of the largest gain.

_OPENINGS: dict[MemoryGrowthCause, str] = {
    "heap": "The heap of {who} grows by",
    "copy_on_write": "Copy-on-write makes the memory of {who} grow by",
    "shared_memory": "The shared memory of {who} grows by",
    "gpu_memory": "The GPU memory of {who} grows by",
}


def write_incident(history: History, growth: Growth, scan: Inspection | None) -> Incident:
    cause = cause_of(growth)
    if cause == "process_count":
        return _write_process_count(history, growth)
    process = history.processes.known(growth.pid or 0)
    who = history.processes.name(process) if process else "the job"
    if cause in ("heap", "copy_on_write"):  # For these, the rate is that of all processes together.
        who += _and_others(growth)
    incident = begin_incident(history, growth, "memory_growth", cause, _OPENINGS[cause].format(who=who))
    incident.culprit = culprit_of(history, process) if process else None
    if cause == "copy_on_write":
        _add_copy_on_write(incident, scan)
    else:
        add_variables(history, incident, growth, scan)
    if growth.fills_buffer:
        incident.evidence.append(
            "The job fills memory that it allocated earlier, such as a buffer made by empty() or zeros()."
        )
    if cause == "gpu_memory" and (gpu := history.gauges.fullest_gpu):
        if not explaining(growth, scan):
            # A caching allocator may fill the GPU, and then frees its cache instead of failing.
            incident.confidence = "medium"
            incident.unseen.append(
                "how much of the growth is only the framework's cache, which is freed when the GPU is full"
            )
        name_gpu(history, incident, gpu.uuid)
        return incident
    _add_swap(history, incident, growth)
    if cause != "shared_memory":  # Files in /dev/shm are mapped files too.
        incident.ruled_out = ["the page cache or mapped files (the measurement leaves both out)"]
    return incident


def _and_others(growth: Growth) -> str:
    """Returns " and 2 other processes", or nothing if only one process grows."""
    gains = [gain for gain in growth.gains_by_pid().values() if gain > 0]
    smallest = ALIKE_FROM_SHARE * max(gains, default=0.0)
    others = len([gain for gain in gains if gain >= smallest]) - 1
    if others < 1:
        return ""
    return " and 1 other process" if others == 1 else f" and {others} other processes"


def _add_swap(history: History, incident: Incident, growth: Growth) -> None:
    memory = history.gauges.latest.memory if history.gauges.latest else None
    if memory is None or not memory.swap_bytes:
        return
    is_limited_by_memory = growth.gauge.room == memory.room_bytes
    if is_limited_by_memory and growth.left_s < math.inf:
        swap = words.size(memory.swap_bytes)
        incident.evidence.append(f"When memory is full, the job can use {swap} of swap, which is far slower.")


def _add_copy_on_write(incident: Incident, scan: Inspection | None) -> None:
    incident.evidence.append(
        "Forked processes copy their parent's memory. RSS does not show these copies. "
        "Even reading a Python object changes its reference count, and so copies its page."
    )
    variables = scan.variables if scan else []
    containers = [variable for variable in variables if variable.entries >= FEWEST_COPIED_ENTRIES]
    data = "large lists or dicts"
    if containers and incident.culprit:
        largest = max(containers, key=lambda container: container.size_bytes)
        incident.culprit.variable = largest.path
        data = f"`{largest.path}`"
        size = words.size(largest.size_bytes)
        incident.evidence.append(f"The largest container is {data}, with {largest.entries:,} entries (about {size}).")
    incident.advice = [
        f"If the forked processes read {data}, keep that data in NumPy or Arrow arrays. Or fork fewer workers."
    ]


def _write_process_count(history: History, growth: Growth) -> Incident:
    processes, first = history.processes, growth.trend.first
    new_processes = [process for process in processes.live.values() if process.first_seen > first.t]
    parent = _most_common_parent(processes, new_processes)
    who = words.sentence(processes.name(parent)) if parent else "The job"
    what_grows = "Their memory" if growth.gauge.unit == "bytes" else "Their number"
    opening = f"{who} keeps starting processes. {what_grows} grows by"
    incident = begin_incident(history, growth, "memory_growth", "process_count", opening)
    incident.culprit = culprit_of(history, parent) if parent else None
    evidence = f"The number of processes rose from {first.detail.process_count} to {len(processes.live)}."
    if new_processes:
        ((sort, count),) = Counter(_sort_of(processes, process) for process in new_processes).most_common(1)
        evidence += f" Of the {len(new_processes)} new ones, {count} are {sort}."
    incident.evidence.insert(0, evidence)
    incident.advice = [
        "Create the Pool, DataLoader or subprocess only once, or close and join each one before you create the next."
    ]
    return incident


def _most_common_parent(processes: Processes, new_processes: list[Process]) -> Process | None:
    """Returns the older process that started most of the new ones."""
    new_pids = {process.pid for process in new_processes}
    children = Counter(process.parent for process in new_processes if process.parent not in new_pids)
    return processes.known(max(children, key=children.__getitem__)) if children else None


def _sort_of(processes: Processes, process: Process) -> str:
    if process.loader_worker:
        return "DataLoader workers"
    if processes.is_python_worker(process):
        return "Python workers"
    return commands.script(process.info.command) or process.info.name
