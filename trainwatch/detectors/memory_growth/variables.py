"""Which variables explain the growth, and what to try where none does."""

from trainwatch.detectors.context import has_loader_workers
from trainwatch.detectors.growth.symptoms import Growth
from trainwatch.history.gauges import GaugeName
from trainwatch.history.history import History
from trainwatch.model import words
from trainwatch.model.incident import Incident, place_culprit
from trainwatch.model.records import Inspection
from trainwatch.model.usage import GrowingVariable
from trainwatch.parse.user_code import where

# Of what the process gained between the two walks.
EXPLAINS_FROM = 0.35
PART_FROM = 0.1
NEARLY_ALL_FROM = 0.6  # Both figures are estimates, and the allocator adds to what the entries take.

_NATIVE = (
    "Suspect compiled code, or a library's own store: run `memray run --native` on a short run, "
    "and try MALLOC_ARENA_MAX=2 or tcmalloc in case the heap is only fragmented."
)
_NEXT = {
    GaugeName.GPU_MEMORY: "Record torch.cuda.memory._record_memory_history() for some steps; compare two snapshots.",
    GaugeName.SHARED_MEMORY: "Look for SharedMemory, mmap or shared tensors that are never closed (`pmap PID`).",
}


def gain(variable: GrowingVariable, growth: Growth) -> int:
    return variable.more_gpu_bytes if growth.gauge.name == GaugeName.GPU_MEMORY else variable.more_bytes


def explaining(growth: Growth, inspection: Inspection | None) -> list[GrowingVariable]:
    """Bytes decide. The size of a kept graph cannot be measured, so it is blamed where bytes explain nothing."""
    if inspection is None or not inspection.since_s:
        return []
    expected = _rate_of_process(growth) * inspection.since_s
    parts = [each for each in inspection.variables if gain(each, growth) >= PART_FROM * expected]
    if sum(gain(each, growth) for each in parts) >= EXPLAINS_FROM * expected:
        return sorted(parts, key=lambda each: -gain(each, growth))
    return [each for each in inspection.variables if each.has_graph and each.more_entries > 0]


def will_fit(growth: Growth, inspection: Inspection | None) -> bool:
    return room_when_full(growth, inspection) is not None


def room_when_full(growth: Growth, inspection: Inspection | None) -> float | None:
    """None unless all that explains it is a cache or a queue with a size of its own, and there is room for that."""
    variables = explaining(growth, inspection)
    if not variables or not all(each.max_entries and each.entries and not each.has_graph for each in variables):
        return None
    rest = sum(
        ((each.max_entries or 0) - each.entries) * gain(each, growth) / max(1, each.more_entries) for each in variables
    )
    return growth.gauge.room - rest if rest < growth.gauge.room else None


def name_variables(history: History, incident: Incident, growth: Growth, inspection: Inspection | None) -> None:
    variables = explaining(growth, inspection)
    if inspection is None or not inspection.since_s:
        incident.unseen.append(f"the variables: {_why_unseen(history, inspection)}")
        incident.advice.append("Look for a list, dict or cache that every step adds to.")
        return
    during = f"in {words.duration(inspection.since_s)}"
    if not variables:
        growing = [each for each in inspection.variables if each.more_entries > 0][:3]
        gained = ", ".join(f"`{each.path}` ({_more(each, growth)})" for each in growing)
        none = "No variable that was measured" if inspection.is_partial else "No Python variable"
        reach = "" if inspection.is_partial else ", of those that your code leads to"
        incident.evidence.append(
            f"{none} explains it{reach}" + (f". These grew most {during}: {gained}." if gained else ".")
        )
        if inspection.is_partial:
            incident.unseen.append(
                "the variables: not all could be measured. There are too many, or locals() is in use"
            )
        if growing:
            incident.advice.append("Check whether the entries of those hold more than Python can see.")
        incident.advice.append(_NEXT.get(growth.gauge.name, _NATIVE))
        return
    first = variables[0]
    incident.headline += f". `{first.path}` {_part_in_it(first, growth, inspection.since_s)}"
    incident.evidence.insert(
        0, " ".join(f"`{each.path}` gained {_more(each, growth)} {during}." for each in variables[:3])
    )
    if len(first.lines) > 1:
        lines = "; ".join(f"{where(each)}, `{each.text}`" if each.text else where(each) for each in first.lines)
        incident.evidence.insert(1, f"Which line adds what grows is not known. It may be any of these: {lines}.")
    if incident.culprit:
        incident.culprit.variable = first.path
        place_culprit(incident.culprit, first.lines[0] if len(first.lines) == 1 else None)
    incident.advice.insert(0, _advice(history, first, growth))


def _part_in_it(variable: GrowingVariable, growth: Growth, since_s: float) -> str:
    share = gain(variable, growth) / (_rate_of_process(growth) * since_s)
    if share >= NEARLY_ALL_FROM:
        return "holds it"
    return "keeps ever more autograd graphs" if variable.has_graph else "holds part of it"


def _rate_of_process(growth: Growth) -> float:
    before, after, pid = growth.trend.first.detail.by_pid, growth.trend.last.detail.by_pid, growth.pid
    if pid is None or pid not in before or pid not in after or after[pid] <= before[pid]:
        return growth.trend.rate
    return min(growth.trend.rate, (after[pid] - before[pid]) / growth.trend.span_s)


def _more(variable: GrowingVariable, growth: Growth) -> str:
    if variable.has_graph and variable.more_entries and gain(variable, growth) < 10**6:
        return "the autograd graphs of more steps"
    entries = f"{variable.more_entries:,} more {'entry' if variable.more_entries == 1 else 'entries'}"
    size = f"about {words.size(gain(variable, growth))}" if gain(variable, growth) else ""
    return ", ".join(filter(None, [entries if variable.more_entries else "", size]))


def _advice(history: History, variable: GrowingVariable, growth: Growth) -> str:
    if variable.has_graph:
        return f"`{variable.path}` keeps tensors with their graphs: store .item() or .detach() instead."
    if variable.path.endswith("_hooks"):
        return "Register the hook once, or call remove() on its handle."
    if variable.max_entries:
        return f"`{variable.path}` may hold {variable.max_entries:,} entries: lower that."
    if growth.gauge.name == GaugeName.SHARED_MEMORY and has_loader_workers(history):
        return f"Store .clone() in `{variable.path}`: even a slice of a batch keeps the whole batch, and a descriptor."
    if growth.gauge.name == GaugeName.GPU_MEMORY:
        return f"Store .cpu() or .item() in `{variable.path}`, or clear it."
    return f"Limit `{variable.path}` or clear it; if all of it is needed, keep it on disk."


def _why_unseen(history: History, inspection: Inspection | None) -> str:
    if not history.settings.growth.variables:
        return "growth.variables is false"
    if not history.started.probe:
        return "they are measured by the probe, which only `trainwatch run` loads"
    return (inspection and inspection.failure) or "there was no time to measure them twice"
