"""Sums up the history, for whoever asks what the job is doing."""

from collections.abc import Iterable
from statistics import median

from trainwatch.detectors.context import job_facts, timeline_of
from trainwatch.history.history import History
from trainwatch.history.processes import Process
from trainwatch.model import words
from trainwatch.model.incident import Incident
from trainwatch.model.snapshot import GpuNow, OpenIncident, ProcessNow, Snapshot, TimeSpent
from trainwatch.parse import commands
from trainwatch.parse.user_code import where

PROCESSES_LISTED = 100
PLACES_LISTED = 6
PACE_OVER = 15  # readings
FEWEST_FOR_A_TREND = 12
_DOING = {
    "loader": "getting batches",
    "queue": "waiting on a queue",
    "collective": "in a collective",
    "saving": "saving",
    "card": "waiting for the card",
}


def snapshot_of(history: History, open_incidents: Iterable[Incident]) -> Snapshot:
    position, count, timeline = history.output.losses.position, history.step_counters.best, history.timeline
    processes = sorted(history.processes.live.values(), key=lambda each: history.processes.role(each) == "child")
    step_times = [each.step_s for each in timeline.recent if each.step_s]
    return Snapshot(
        job=job_facts(history),
        started_at=history.date(0.0),
        unix_time=history.unix_time,
        elapsed_s=round(history.now, 2),
        restarts=history.started.earlier.number if history.started.earlier else 0,
        step=count.value if count and position.step is None and count.unit == "step" else position.step,
        epoch=position.epoch,
        loss=words.json_number(position.loss),
        step_s=median(step_times[-PACE_OVER:]) if step_times else history.step_s,
        step_unit=count.unit if count else "step",
        start_up_s=history.training_since,
        quiet_s=round(history.now - history.progress.last_at, 2),
        memory_bytes=timeline.recent[-1].memory_bytes if timeline.recent else None,
        peak_memory_bytes=timeline.peak_memory_bytes or None,
        memory_bytes_per_minute=_memory_trend(history),
        free_memory_bytes=history.gauges.headrooms[-1][1].room_bytes if history.gauges.headrooms else None,
        mean_gpu_percent=timeline.mean_gpu_percent(),
        gpus=[
            GpuNow(c.title, c.uuid, c.busy_percent, c.used_bytes, c.total_bytes, c.temperature_c, c.power_w)
            for c in (each.last for each in history.gpus.ours)
        ],
        process_count=len(processes),
        processes=[_process_now(history, each) for each in processes[:PROCESSES_LISTED]],
        open_incidents=[OpenIncident(each.kind, each.cause, each.headline) for each in open_incidents],
        failing_sensors=_failing_sensors(history),
        time_spent=_time_spent(history),
        timeline=timeline_of(history),
        watcher=history.started.watcher,
        sample_interval_s=history.settings.sample_interval_s,
    )


def _process_now(history: History, process: Process) -> ProcessNow:
    processes, usage = history.processes, process.usage
    name = commands.script(process.info.command) or process.info.name
    cpu_percent = round(100 * process.cpu_share(history.now - 4 * history.settings.sample_interval_s), 1)
    return ProcessNow(
        process.pid, processes.role(process), processes.rank(process), name, usage.state, cpu_percent, usage.rss_bytes
    )


def _memory_trend(history: History) -> float | None:
    since = history.training_since or 0.0
    sizes = [(each.t, each.memory_bytes) for each in history.timeline.recent if each.memory_bytes and each.t >= since]
    if len(sizes) < FEWEST_FOR_A_TREND:
        return None
    third = len(sizes) // 3
    (t0, first), (t1, last) = (map(median, zip(*part, strict=True)) for part in (sizes[:third], sizes[-third:]))
    return round(60 * float(last - first) / float(t1 - t0)) if t1 > t0 else None


def _failing_sensors(history: History) -> dict[str, str]:
    failing = dict(history.failing_sensors)
    if history.gpus.unseen:
        failing.setdefault("GPU", history.gpus.unseen[0].partition(": ")[2])
    if history.stacks_denied:
        failing.setdefault("stacks", history.stacks_denied)
    return failing


def _time_spent(history: History) -> list[TimeSpent]:
    hotspots = [each for each in history.step_times.last_hotspots if each.in_main_thread]
    return [
        TimeSpent(where(each.place), each.share, _DOING.get(each.activity, "")) for each in hotspots[:PLACES_LISTED]
    ]
