"""Summarizes the history as a snapshot, which says what the job is doing now."""

import math
from collections.abc import Sequence
from statistics import median

from trainwatch.detectors.context import job_facts, timeline_of
from trainwatch.ecosystem.checkpoints import step_of
from trainwatch.engine.activity import is_halted, is_working_without_steps
from trainwatch.engine.blind_spots import blind_spot
from trainwatch.engine.tracked import Tracked
from trainwatch.engine.unseen import unseen
from trainwatch.history.gpus import GpuHistory
from trainwatch.history.history import History
from trainwatch.history.processes import Process
from trainwatch.history.run_position import run_position, steps_now
from trainwatch.model import words
from trainwatch.model.incident import Incident
from trainwatch.model.snapshot import GpuNow, LastCheckpoint, OpenIncident, ProcessNow, Snapshot, TimeSpent
from trainwatch.model.step_stats import WAITS_FOR_GPU
from trainwatch.parse import commands
from trainwatch.parse.user_code import where

# A snapshot is written again and again, so its lists are kept short.
PROCESSES_LISTED = 100
HOTSPOTS_LISTED = 6
# More samples would give steadier figures, which would follow a change later.
STEP_TIME_SAMPLES = 15
CPU_SAMPLES = 4
MIN_SAMPLES_FOR_TREND = 12

_ACTIVITIES = {
    "loader": "data loading",
    "queue": "waiting on a queue",
    "collective": "in a collective",
    "saving": "saving",
    WAITS_FOR_GPU: "waiting for the GPU",
}


def snapshot_of(history: History, tracked: Sequence[Tracked]) -> Snapshot:
    """Returns the job's current state. The watcher adds what only it knows, such as how the job ended."""
    open_incidents = [each.incident for each in tracked]
    position, reached = history.output.losses.shown, run_position(history)
    timeline, latest = history.timeline, history.output.latest
    # Trainers and loader workers come first, so that they are listed even if there are too many processes.
    processes = sorted(history.processes.live.values(), key=lambda process: history.processes.role(process) == "child")
    step_times = [figures.step_s for figures in timeline.recent if figures.step_s and figures.t >= timeline.unit_since]
    # Under `attach`, the time until the first step that was seen is no start-up.
    start_up_s = history.time_split.start_ups_s if history.started.mode == "run" else 0.0
    snapshot = Snapshot(
        job=job_facts(history),
        started_at=history.date(0.0),
        unix_time=history.unix_time,
        elapsed_s=round(history.now, 2),
        restarts=history.started.earlier.number if history.started.earlier else 0,
        step=reached.step,
        epoch=position.epoch,
        loss=words.json_number(position.loss),
        step_s=median(step_times[-STEP_TIME_SAMPLES:]) if step_times else history.step_s,
        step_unit=reached.unit,
        mean_step_s=reached.mean_step_s,
        blind_spot=blind_spot(history, open_incidents),
        start_up_s=history.time_split.first_step_at,
        quiet_s=round(history.now - history.progress.last_at, 2),
        memory_bytes=sum(_own_bytes(history, pid) for pid in history.gauges.own_bytes) or None,
        peak_memory_bytes=timeline.peak_memory_bytes or None,
        memory_bytes_per_minute=_memory_trend(history),
        free_memory_bytes=history.gauges.headrooms[-1][1].room_bytes if history.gauges.headrooms else None,
        mean_gpu_percent=timeline.mean_gpu_percent(),
        gpus=[_gpu_now(gpu) for gpu in history.gpus.ours],
        process_count=len(processes),
        processes=[_process_now(history, process) for process in processes[:PROCESSES_LISTED]],
        open_incidents=[_in_brief(each, history.now) for each in tracked],
        failing_sensors=_failing_sensors(history),
        time_spent=_time_spent(history),
        phases=history.time_split.phases(history.now, start_up_s),
        functions=history.time_split.functions(history.now - start_up_s),
        profiled_s=round(sum(window.seconds for window in history.phase_profiles.windows), 1),
        workload=history.step_counters.work,
        timeline=timeline_of(history),
        watcher=history.started.watcher,
        sample_interval_s=history.settings.sample_interval_s,
        learning_rate=latest.learning_rate,
        gradient_norm=words.json_number(latest.gradient_norm),
        validation={name: _as_json(value) for name, value in latest.validation.items()},
        last_checkpoint=_last_checkpoint(history, open_incidents),
        is_working=is_working_without_steps(history, open_incidents),
        unseen=list(unseen(history).values()),
    )
    _add_forecast(snapshot, history, open_incidents)
    return snapshot


def _in_brief(tracked: Tracked, now: float) -> OpenIncident:
    incident = tracked.incident
    return OpenIncident(incident.kind, incident.cause, incident.headline, round(now - tracked.reported_at, 1))


def _add_forecast(snapshot: Snapshot, history: History, open_incidents: Sequence[Incident]) -> None:
    steps = steps_now(history)
    step_s = snapshot.step_s if snapshot.step_unit == "step" and steps.step is not None else None
    forecast = history.output.outlook.forecast(history.now, steps, step_s)
    if forecast.step is not None:
        snapshot.step = forecast.step
    if forecast.step_s and not step_s:
        snapshot.step_s, snapshot.mean_step_s, snapshot.step_unit = forecast.step_s, None, "step"
    if snapshot.epoch is None:
        snapshot.epoch = forecast.epoch
    else:
        snapshot.is_epoch_from_zero = forecast.is_epoch_from_zero
    snapshot.total_steps, snapshot.total_epochs = forecast.total_steps, forecast.total_epochs
    snapshot.share_done = _rounded(forecast.share_done, 4)
    snapshot.epoch_step, snapshot.epoch_steps, snapshot.bar = forecast.epoch_step, forecast.epoch_steps, forecast.bar
    if not is_halted(history, open_incidents):
        snapshot.remaining_s = _rounded(forecast.remaining_s, 1)
        snapshot.epoch_remaining_s = _rounded(forecast.epoch_remaining_s, 1)
    elif snapshot.bar:
        snapshot.bar.remaining_s = None


def _rounded(value: float | None, places: int) -> float | None:
    return None if value is None else round(value, places)


def _as_json(value: float) -> float | str:
    return value if math.isfinite(value) else str(value)


def _last_checkpoint(history: History, open_incidents: Sequence[Incident]) -> LastCheckpoint | None:
    saved = history.last_checkpoint.saved
    if saved is None:
        return None
    age_s = round(max(0.0, history.unix_time - saved.written_at), 1)
    doubted = [path for each in open_incidents for path in (*each.suspect_checkpoints, *each.corrupted_checkpoints)]
    return LastCheckpoint(saved.path, age_s, step_of(saved.path), may_be_corrupted=saved.path in doubted)


def _own_bytes(history: History, pid: int) -> int:
    """A fork that has freed what it began with would seem to hold less than nothing."""
    return max(0, history.gauges.own_bytes.get(pid, 0))


def _gpu_now(history: GpuHistory) -> GpuNow:
    gpu = history.last
    peak = max((reading.used_bytes for _, reading in history.readings if reading.used_bytes), default=None)
    return GpuNow(
        gpu.title, gpu.uuid, gpu.busy_percent, gpu.used_bytes, gpu.total_bytes, gpu.temperature_c, gpu.power_w, peak
    )


def _process_now(history: History, process: Process) -> ProcessNow:
    cpu_share = process.cpu_share(since=history.now - CPU_SAMPLES * history.settings.sample_interval_s)
    return ProcessNow(
        pid=process.pid,
        role=history.processes.role(process),
        rank=history.processes.rank(process),
        name=commands.script(process.info.command) or process.info.name,
        state=process.usage.state,
        cpu_percent=round(100 * cpu_share, 1),
        memory_bytes=process.usage.rss_bytes,
        own_bytes=_own_bytes(history, process.pid),
    )


def _memory_trend(history: History) -> float | None:
    """Returns the growth in bytes per minute, from the medians of the first and the last third of recent samples."""
    since = history.training_since or 0.0
    recent = history.timeline.recent
    samples = [(figures.t, figures.memory_bytes) for figures in recent if figures.memory_bytes and figures.t >= since]
    if len(samples) < MIN_SAMPLES_FOR_TREND:
        return None
    third = len(samples) // 3
    early, late = samples[:third], samples[-third:]
    elapsed_s = median(t for t, _ in late) - median(t for t, _ in early)
    growth_bytes = median(size for _, size in late) - median(size for _, size in early)
    return round(words.MINUTE_S * growth_bytes / elapsed_s) if elapsed_s > 0 else None


def _failing_sensors(history: History) -> dict[str, str]:
    failing = dict(history.failing_sensors)
    if history.gpus.unseen:
        failing.setdefault("GPU", history.gpus.unseen[0].partition(": ")[2])
    if history.stacks_denied:
        failing.setdefault("stacks", history.stacks_denied)
    return failing


def _time_spent(history: History) -> list[TimeSpent]:
    hotspots = [hotspot for hotspot in history.step_times.last_hotspots if hotspot.in_main_thread]
    return [
        TimeSpent(where(hotspot.place), hotspot.share, _ACTIVITIES.get(hotspot.activity, ""))
        for hotspot in hotspots[:HOTSPOTS_LISTED]
    ]
