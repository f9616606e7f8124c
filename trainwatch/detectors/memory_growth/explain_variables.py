"""Adds the variables that explain a growth to its incident, or says what to try where none does."""

from trainwatch.detectors.context import has_loader_workers
from trainwatch.detectors.growth.symptoms import Growth
from trainwatch.detectors.memory_growth.variables import expected_bytes, explaining, gained_bytes
from trainwatch.ecosystem.containers import container_at
from trainwatch.ecosystem.libraries import torch
from trainwatch.history.gauges import GaugeName
from trainwatch.history.history import History
from trainwatch.model import words
from trainwatch.model.incident import Incident, place_culprit
from trainwatch.model.records import Inspection
from trainwatch.model.usage import GrowingVariable
from trainwatch.parse.user_code import where

VARIABLES_SHOWN = 3  # More would not fit in a line or two of a terminal.
# From this share of the growth, a variable "holds most" of it. It is above one half because both are estimates.
MOST_FROM_SHARE = 0.6
# Below this, the measured size of tensors with graphs would mislead, because the graphs hold the memory.
SMALLEST_SIZE_BESIDE_GRAPHS_BYTES = 10**6

_ADVICE_WITHOUT_VARIABLE = {
    GaugeName.PRIVATE_MEMORY: (
        "The memory may be held by compiled code or inside a library: profile a short run with `memray run --native`. "
        "If the heap is only fragmented, MALLOC_ARENA_MAX=2 or tcmalloc may help."
    ),
    GaugeName.GPU_MEMORY: torch.TRACE_GPU_MEMORY,
    GaugeName.SHARED_MEMORY: (
        "Look for SharedMemory objects, mmaps or shared tensors that are never closed. `pmap PID` lists them."
    ),
}


def add_variables(history: History, incident: Incident, growth: Growth, scan: Inspection | None) -> None:
    if scan is None or not scan.since_s:
        incident.add_major_unseen(f"the variables: {_why_unseen(history, scan)}")
        incident.advice.append("Look for a list, dict or cache that every step adds to.")
    elif variables := explaining(growth, scan):
        _blame(incident, growth, variables, scan.since_s)
        incident.advice.insert(0, _advice(history, variables[0], growth))
    else:
        _say_that_none_explains(incident, growth, scan, scan.since_s)


def _blame(incident: Incident, growth: Growth, variables: list[GrowingVariable], between_scans_s: float) -> None:
    largest = variables[0]
    incident.headline += f". The variable `{largest.path}` {_describe_share(largest, growth, between_scans_s)}"
    gains = [f"`{variable.path}` gained {_describe_gain(variable, growth)}" for variable in variables[:VARIABLES_SHOWN]]
    incident.evidence.insert(0, f"In {words.duration(between_scans_s)}, {'; '.join(gains)}.")
    if len(largest.lines) > 1:
        lines = "; ".join(f"{where(line)}, `{line.text}`" if line.text else where(line) for line in largest.lines)
        incident.evidence.insert(1, f"Any of these lines may add the entries that take the memory: {lines}.")
    if incident.culprit:
        incident.culprit.variable = largest.path
        place_culprit(incident.culprit, largest.lines[0] if len(largest.lines) == 1 else None)


def _say_that_none_explains(incident: Incident, growth: Growth, scan: Inspection, between_scans_s: float) -> None:
    if scan.is_partial:
        evidence = "No variable that was measured is large enough to explain the growth."
        incident.add_major_unseen(
            "the variables: some could not be measured, because there are too many or the code uses locals()"
        )
    else:
        evidence = "No Python variable is measurably large enough to explain the growth."
    if growing := [variable for variable in scan.variables if variable.more_entries > 0][:VARIABLES_SHOWN]:
        gains = ", ".join(f"`{variable.path}` gained {_describe_gain(variable, growth)}" for variable in growing)
        evidence += f" Possible causes, by their growth in {words.duration(between_scans_s)}: {gains}."
        known = [container.advice for variable in growing if (container := container_at(variable.path))]
        incident.advice += known[:1] or [
            "Check whether those variables keep autograd graphs, or objects that own native or GPU memory."
        ]
    incident.evidence.append(evidence)
    incident.advice.append(_ADVICE_WITHOUT_VARIABLE[growth.gauge.name])


def _describe_share(variable: GrowingVariable, growth: Growth, between_scans_s: float) -> str:
    if gained_bytes(variable, growth) >= MOST_FROM_SHARE * expected_bytes(growth, between_scans_s):
        return "holds most of the growth"
    return "keeps more and more autograd graphs" if variable.has_graph else "holds part of the growth"


def _describe_gain(variable: GrowingVariable, growth: Growth) -> str:
    size_bytes = gained_bytes(variable, growth)
    size = f"about {words.size(size_bytes)}"
    if not variable.more_entries:
        return size
    if variable.has_graph and size_bytes < SMALLEST_SIZE_BESIDE_GRAPHS_BYTES:
        return "the autograd graphs of more steps"
    entries = "1 entry" if variable.more_entries == 1 else f"{variable.more_entries:,} entries"
    return f"{entries} ({size})" if size_bytes else entries


def _advice(history: History, variable: GrowingVariable, growth: Growth) -> str:
    name = f"`{variable.path}`"
    if variable.has_graph:
        return f"{name} keeps tensors with their autograd graphs. {torch.DROP_THE_GRAPH}"
    if container := container_at(variable.path):
        return container.advice
    if variable.max_entries:
        return f"Lower the size limit of {name}, which is now {variable.max_entries:,} entries."
    if growth.gauge.name is GaugeName.SHARED_MEMORY and has_loader_workers(history):
        return (
            f"Call .clone() on what you store in {name}. "
            "Even a slice of a batch keeps the whole batch in memory, and a file descriptor open."
        )
    if growth.gauge.name is GaugeName.GPU_MEMORY:
        return f"Call .cpu() or .item() on what you store in {name}, or clear it regularly."
    return f"Limit the size of {name}, or clear it regularly. If you need all of its data, keep that on disk."


def _why_unseen(history: History, scan: Inspection | None) -> str:
    if not history.settings.growth.variables:
        return "the setting growth.variables is false"
    if not history.started.probe:
        return "they are measured by the probe, which only `trainwatch run` loads"
    if scan and scan.failure:
        return scan.failure
    return "there was no time for the two heap scans that measure them"
