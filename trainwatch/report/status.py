"""What a job is doing now, and how past runs ended."""

import shlex
from collections.abc import Sequence
from typing import Literal, NamedTuple

from trainwatch.model import words
from trainwatch.model.incident import ThreadStack
from trainwatch.model.snapshot import GpuNow, ProcessNow, Snapshot
from trainwatch.report import document as parts
from trainwatch.report.plain import as_lines
from trainwatch.report.text import table

NODES_IN_FULL = 4
NODES_LISTED = 32
PROCESSES_LISTED = 24
FLAT_BELOW = 0.001  # of its memory, a minute

# silent: it may be running, but its watcher did not answer. dead: its watcher is gone, and saw no end.
State = Literal["running", "restarting", "ended", "silent", "dead"]


class Watched(NamedTuple):
    state: State
    now: Snapshot


def render(watched: Sequence[Watched]) -> str:
    alarms = {(each.kind, each.cause): each.headline for _, now in watched for each in now.open_incidents}
    blocks = [[f"{kind.upper()}  {headline}" for (kind, _), headline in alarms.items()] or ["No open incidents."]]
    if len(watched) <= NODES_IN_FULL:
        blocks += [[_title(each), *table(_facts(each)), *_processes(each)] for each in watched]
    else:
        odd_first = sorted(watched, key=lambda each: (each.state == "running", not each.now.open_incidents))
        blocks.append([f"{_title(each)}: {_in_one_line(each.now)}" for each in odd_first[:NODES_LISTED]])
        blocks[-1] += [f"and {len(watched) - NODES_LISTED} more"] * (len(watched) > NODES_LISTED)
    stacks: dict[tuple[str, ...], ThreadStack] = {}
    for each in (stack for _, now in watched for stack in now.stacks):
        stacks.setdefault((each.doing, *each.frames), ThreadStack([], each.doing, each.frames)).who += each.who
    blocks.append(parts.stack_lines(list(stacks.values())))
    return "\n".join(as_lines(each) for each in blocks if each)


def outcome(watched: Watched) -> str:
    return {
        "running": "is running",
        "restarting": f"{watched.now.ending}, and is to be started again",
        "ended": watched.now.ending or "",
        "silent": "may be running, but its watcher does not answer",
        "dead": "has no ending: its watcher is gone",
    }[watched.state]


def _title(watched: Watched) -> str:
    now = watched.now
    again = f", restart {now.restarts}" if now.restarts else ""
    return f"The job on {parts.node_of(now)} {outcome(watched)} ({words.duration(now.elapsed_s)}{again})"


def _facts(watched: Watched) -> dict[str, str]:
    now = watched.now
    is_quiet = now.quiet_s >= max(10.0, 3 * (now.step_s or 0.0)) and not now.ending
    facts = {
        "Command": shlex.join(now.job.command),
        "At": parts.position(now) or "no step yet",
        "Pace": "; ".join(filter(None, [parts.pace(now), f"no progress for {words.duration(now.quiet_s)}" * is_quiet])),
        "Memory": _memory(now),
        **{f"GPU {number}" if now.gpus[1:] else "GPU": _gpu(each) for number, each in enumerate(now.gpus)},
        "Failing": "; ".join(f"the {name} sensor: {why}" for name, why in now.failing_sensors.items()),
    }
    return {label: value for label, value in facts.items() if value}


def _in_one_line(now: Snapshot) -> str:
    busy = [each.busy_percent for each in now.gpus if each.busy_percent is not None]
    utilization = f"GPUs {min(busy):.0f} to {max(busy):.0f}%" if busy else ""
    failing = f"failing: {', '.join(now.failing_sensors)}" if now.failing_sensors else ""
    return "; ".join(filter(None, [parts.position(now), parts.pace(now), _memory(now), utilization, failing]))


def _memory(now: Snapshot) -> str:
    if not now.memory_bytes:
        return ""
    rate, told = now.memory_bytes_per_minute, [words.size(now.memory_bytes)]
    if rate is not None and not now.ending:
        is_flat = abs(rate) < FLAT_BELOW * now.memory_bytes
        told.append("flat" if is_flat else f"{'up' if rate > 0 else 'down'} {words.size(abs(rate))} a minute")
    if now.free_memory_bytes is not None:
        told.append(f"{words.size(now.free_memory_bytes)} free")
    return ", ".join(told)


def _gpu(gpu: GpuNow) -> str:
    told = [
        gpu.name,
        gpu.busy_percent is not None and f"{gpu.busy_percent:.0f}% busy",
        gpu.used_bytes and gpu.total_bytes and f"{words.size(gpu.used_bytes)} of {words.size(gpu.total_bytes)}",
        gpu.temperature_c and f"{gpu.temperature_c:.0f} °C",
        gpu.power_w and f"{gpu.power_w:.0f} W",
    ]
    return ", ".join(each for each in told if isinstance(each, str))


def _processes(watched: Watched) -> list[str]:
    now = watched.now
    if now.ending or not now.processes:
        return []
    rows = [_process(each) for each in now.processes[:PROCESSES_LISTED]]
    more = now.process_count - len(rows)
    return [f"{'PID':>9}   CPU      RSS S  ROLE", *rows, *[f"{'':>10}and {more} more"] * (more > 0)]


def _process(each: ProcessNow) -> str:
    role = (
        each.role
        if each.rank is None
        else f"rank {each.rank}"
        if each.role == "rank"
        else f"{each.role} of rank {each.rank}"
    )
    return (
        f"{each.pid:>9} {each.cpu_percent:>4.0f}% {words.size(each.memory_bytes):>8} {each.state}  {role} ({each.name})"
    )
