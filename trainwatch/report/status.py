"""Renders what a job is doing now, for `trainwatch status`."""

import shlex
import textwrap
from collections.abc import Sequence
from typing import NamedTuple

from msgspec.structs import replace

from trainwatch.model import words
from trainwatch.model.incident import ThreadStack
from trainwatch.model.kinds import ADVICE_KINDS
from trainwatch.model.outputs import WatcherState
from trainwatch.model.snapshot import GpuNow, ProcessNow, Snapshot
from trainwatch.report import glance, sections, time_split
from trainwatch.report.plain import as_blocks
from trainwatch.report.table import labelled_table, table

# These keep the status to about one screen. With more than NODES_IN_FULL nodes, each gets a single line.
NODES_IN_FULL = 4
NODES_LISTED = 32
PROCESSES_LISTED = 24
TEXT_COLUMNS = 100
# Memory is called stable while it changes by less than either of these per minute.
STABLE_MEMORY_FRACTION = 0.001
STABLE_BYTES = 10**6


class Watched(NamedTuple):
    """Holds one watcher's state and its latest snapshot."""

    state: WatcherState
    now: Snapshot


def render(nodes: Sequence[Watched]) -> str:
    snapshots = [node.now for node in nodes]
    blocks = [_open_incidents(snapshots)]
    if len(nodes) <= NODES_IN_FULL:
        for node in nodes:
            now = _current(node)
            blocks.append([_title(node), *labelled_table(_facts(now)), *_processes(now)])
            blocks.append(sections.time_split_lines(node.now))
    else:
        blocks.append(_line_per_node(nodes))
    blocks.append(_unseen(snapshots))
    blocks.append(sections.stack_lines(_merged_stacks(snapshots)))
    return as_blocks(blocks)


def outcome(node: Watched) -> str:
    """Returns the state in words that can follow "The job"."""
    return {
        "running": "is running",
        "restarting": f"{node.now.ending}, and will be restarted",
        "ended": node.now.ending or "",
        "silent": "may be running, but its watcher does not answer",
        "dead": "has no recorded end: its watcher is gone",
    }[node.state]


def _open_incidents(snapshots: Sequence[Snapshot]) -> list[str]:
    # Every node reports a job-wide incident, and it is shown only once.
    headlines = {
        (incident.kind, incident.cause): incident.headline if snapshot.ending else glance.headline(incident)
        for snapshot in snapshots
        for incident in snapshot.open_incidents
    }
    faults = [f"{kind.upper()}  {text}" for (kind, _), text in headlines.items() if kind not in ADVICE_KINDS]
    advice = [f"{kind.upper()}  {text}" for (kind, _), text in headlines.items() if kind in ADVICE_KINDS]
    if faults:
        return [*faults, *advice]
    return ["No open faults, and this advice:", *advice] if advice else ["No open incidents."]


def _current(node: Watched) -> Snapshot:
    """The snapshot of a watcher that is gone or silent says nothing of what the job does now."""
    now = node.now
    if node.state == "running":
        return now
    bar = now.bar and replace(now.bar, remaining_s=None)
    return replace(now, remaining_s=None, epoch_remaining_s=None, bar=bar, is_working=False)


def _unseen(snapshots: Sequence[Snapshot]) -> list[str]:
    texts = dict.fromkeys(text for snapshot in snapshots if not snapshot.ending for text in snapshot.unseen)
    lines = [
        line
        for text in texts
        for line in textwrap.wrap(
            f"{text[0].upper()}{text[1:]}.",
            TEXT_COLUMNS,
            initial_indent="  - ",
            subsequent_indent="    ",
            break_long_words=False,
            break_on_hyphens=False,
        )
    ]
    return ["What trainwatch cannot see", *lines] if lines else []


def _has_open_fault(now: Snapshot) -> bool:
    return any(incident.kind not in ADVICE_KINDS for incident in now.open_incidents)


def _merged_stacks(snapshots: Sequence[Snapshot]) -> list[ThreadStack]:
    merged: dict[tuple[str, ...], ThreadStack] = {}
    for snapshot in snapshots:
        for stack in snapshot.stacks:
            shared = merged.setdefault((stack.doing, *stack.frames), ThreadStack([], stack.doing, stack.frames))
            shared.who += stack.who
    return list(merged.values())


def _title(node: Watched) -> str:
    now = node.now
    restart = f", restart {now.restarts}" if now.restarts else ""
    return f"The job on {sections.node_of(now)} {outcome(node)} ({words.duration(now.elapsed_s)}{restart})"


def _facts(now: Snapshot) -> dict[str, str]:
    facts = {"Command": shlex.join(now.job.command), "Progress": "", "Time left": "", "Progress bar": ""}
    facts |= {"Step time": sections.step_time(now), **glance.training_facts(now)}
    facts["Progress"] = _joined(glance.progress(now) or "no step seen", glance.activity(now))
    if now.memory_bytes:
        facts["Memory"] = _joined(f"{glance.memory(now)} {glance.MEMORY_MEANING}", ", ".join(_memory_outlook(now)))
    for number, gpu in enumerate(now.gpus):
        facts[f"GPU {number}" if len(now.gpus) > 1 else "GPU"] = _gpu(gpu)
    # A failure that is explained below the table, with its fix, is not said twice.
    explained = "" if now.ending else " ".join(now.unseen)
    failing = {name: why for name, why in now.failing_sensors.items() if why.rpartition(". ")[2] not in explained}
    facts["Sensors"] = sections.failing_sensors(replace(now, failing_sensors=failing))
    return sections.known(facts)


def _line_per_node(nodes: Sequence[Watched]) -> list[str]:
    unhealthy_first = sorted(nodes, key=lambda node: (node.state == "running", not _has_open_fault(node.now)))
    lines = [f"{_title(node)}: {_in_one_line(_current(node))}" for node in unhealthy_first[:NODES_LISTED]]
    if len(nodes) > NODES_LISTED:
        lines.append(f"and {len(nodes) - NODES_LISTED} more")
    return lines


def _in_one_line(now: Snapshot) -> str:
    percents = [gpu.busy_percent for gpu in now.gpus if gpu.busy_percent is not None]
    utilization = f"GPU utilization {min(percents):.0f}-{max(percents):.0f}%" if percents else ""
    failing = f"failing sensors: {', '.join(now.failing_sensors)}" if now.failing_sensors else ""
    loss = "" if now.loss is None else f"loss {glance.number(now.loss)}"
    training = (glance.progress(now), glance.activity(now), glance.time_left(now), loss, sections.step_time(now))
    return _joined(*training, time_split.in_brief(now), _memory(now), utilization, failing)


def _joined(*phrases: str) -> str:
    return "; ".join(phrase for phrase in phrases if phrase)


def _memory(now: Snapshot) -> str:
    return ", ".join([glance.memory(now), *_memory_outlook(now)]) if now.memory_bytes else ""


def _memory_outlook(now: Snapshot) -> list[str]:
    phrases = []
    if now.memory_bytes and now.memory_bytes_per_minute is not None and not now.ending:
        phrases.append(_memory_trend(now.memory_bytes, now.memory_bytes_per_minute))
    if now.free_memory_bytes is not None:
        phrases.append(f"{words.size(now.free_memory_bytes)} free")
    return phrases


def _memory_trend(memory_bytes: int, bytes_per_minute: float) -> str:
    if abs(bytes_per_minute) < max(STABLE_BYTES, STABLE_MEMORY_FRACTION * memory_bytes):
        return "stable"
    direction = "growing" if bytes_per_minute > 0 else "shrinking"
    return f"{direction} by {words.size(abs(bytes_per_minute))}/min"


def _gpu(gpu: GpuNow) -> str:
    phrases = [gpu.name]
    if gpu.busy_percent is not None:
        phrases.append(f"{gpu.busy_percent:.0f}% utilization")
    if gpu.used_bytes and gpu.total_bytes:
        phrases.append(f"{words.size(gpu.used_bytes)} of {words.size(gpu.total_bytes)}")
    if gpu.temperature_c:
        phrases.append(f"{gpu.temperature_c:.0f} °C")
    if gpu.power_w:
        phrases.append(f"{gpu.power_w:.0f} W")
    return ", ".join(phrases)


def _processes(now: Snapshot) -> list[str]:
    if now.ending or not now.processes:
        return []
    listed = now.processes[:PROCESSES_LISTED]
    rows = [("PID", "CPU", "MEMORY", "STATE", "ROLE"), *map(_process_row, listed)]
    lines = table(rows, right_aligned=(0, 1, 2))
    if now.process_count > len(listed):
        rest_bytes = max(0, (now.memory_bytes or 0) - sum(process.own_bytes or 0 for process in listed))
        lines.append(f"and {now.process_count - len(listed)} more, with {words.size(rest_bytes)}")
    return [f"  {line}" for line in lines]


def _process_row(process: ProcessNow) -> tuple[str, ...]:
    role = f"{_role(process)} ({process.name})"
    memory = "" if process.own_bytes is None else words.size(process.own_bytes)
    return str(process.pid), f"{process.cpu_percent:.0f}%", memory, process.state, role


def _role(process: ProcessNow) -> str:
    if process.rank is None:
        return process.role
    if process.role == "rank":
        return f"rank {process.rank}"
    return f"{process.role} of rank {process.rank}"
