"""Describes each job by its latest figures, as `ps` shows them."""

import re
import time

from trainwatch.model.outputs import JobRow, JobState
from trainwatch.model.snapshot import Snapshot
from trainwatch.sensors import procfs
from trainwatch.sensors.blocking_reads import read_each
from trainwatch.sensors.nvml_client import NvmlClient
from trainwatch.sensors.process_table import ProcessTable
from trainwatch.watch.jobs import watched
from trainwatch.watch.jobs.job import FoundWatcher, Job
from trainwatch.watch.jobs.survey import Survey

# These keep `ps` within a second. A watcher that answers later is shown with its last figures.
ANSWERS_WITHIN_S = 0.35
GPUS_WITHIN_S = 0.3
# A watcher posts a notice unasked every 15 samples. It counts as silent once it has missed one, or is stopped.
SILENT_AFTER_SAMPLES = 20
MIN_SILENT_AFTER_S = 20.0

_GPU_INDEX = re.compile(r"GPU (\d+)")


def all_rows(survey: Survey) -> list[JobRow]:
    """Returns a row for each job, oldest first, with fresh figures."""
    watchers = [watcher for job in survey.watched for watcher in job.watchers]
    watched.ring(watchers)
    until = time.monotonic() + ANSWERS_WITHIN_S
    rows = rows_of(survey.unwatched, survey.table)
    watched.await_answers([watcher for watcher in watchers if not _is_stopped(watcher, survey.table)], until)
    living = [job for job in survey.watched if any(watcher.pid != job.pid for watcher in job.watchers)]
    return sorted([*rows, *rows_of(living, survey.table)], key=lambda row: (-row.age_s, row.pid))


def rows_of(jobs: list[Job], table: ProcessTable, asks_nvml: bool = True) -> list[JobRow]:
    """Returns the rows, with the figures that the watchers last posted."""
    gpus = _gpus_by_pid() if asks_nvml and any(job.members for job in jobs) else {}
    return [_watched_row(job, table) if job.watchers else _unwatched_row(job, table, gpus) for job in jobs]


def _row(job: Job, state: JobState, table: ProcessTable) -> JobRow:
    age_s = round(table.age_s(job.pid if job.pid in table.stats else job.roots[0]), 1)
    return JobRow(pid=job.pid, script=job.name, folder=job.cwd, command=job.command, state=state, age_s=age_s)


def _watched_row(job: Job, table: ProcessTable) -> JobRow:
    notices = [watcher.notice for watcher in job.watchers]
    job.scripts = notices[0].known.scripts
    snapshots = [notice.snapshot for notice in notices if notice.snapshot]
    is_silent = any(_is_silent(watcher, table) for watcher in job.watchers)
    row = _row(job, "silent" if is_silent else "watched" if snapshots else "starting", table)
    row.run = str(job.run) if job.run else None
    if not snapshots:
        return row
    now = max(snapshots, key=_speaks_for_the_job)
    shown_at = min(notice.shown_at for notice in notices if notice.snapshot)
    row.figures_age_s = round(max(0.0, time.clock_gettime(time.CLOCK_BOOTTIME) - shown_at), 1)
    row.step, row.total_steps, row.step_unit, row.step_s = now.step, now.total_steps, now.step_unit, now.step_s
    row.epoch, row.total_epochs, row.loss = now.epoch, now.total_epochs, now.loss
    row.remaining_s, row.epoch_remaining_s = now.remaining_s, now.epoch_remaining_s
    # Two watchers of the same process must not count its memory twice.
    row.memory_bytes = sum({each.job.pid: each.memory_bytes or 0 for each in snapshots}.values()) or None
    gpus = [_GPU_INDEX.match(gpu.name) for each in snapshots for gpu in each.gpus]
    row.gpus = sorted({int(index[1]) for index in gpus if index})
    incidents = {(incident.kind, incident.cause): incident for each in snapshots for incident in each.open_incidents}
    row.open_incidents = list(incidents.values())
    return row


def _speaks_for_the_job(now: Snapshot) -> tuple[bool, bool, bool]:
    return now.loss is not None, now.step is not None, now.job.ranks_here.startswith("0")


def _is_stopped(watcher: FoundWatcher, table: ProcessTable) -> bool:
    return table.stats[watcher.pid].state in "Tt"


def _is_silent(watcher: FoundWatcher, table: ProcessTable) -> bool:
    notice = watcher.notice
    if notice.snapshot is None:
        return _is_stopped(watcher, table) or table.age_s(watcher.pid) > watched.STARTS_WITHIN_S
    limit_s = max(MIN_SILENT_AFTER_S, SILENT_AFTER_SAMPLES * notice.snapshot.sample_interval_s)
    return _is_stopped(watcher, table) or time.clock_gettime(time.CLOCK_BOOTTIME) - notice.shown_at > limit_s


def _unwatched_row(job: Job, table: ProcessTable, gpus: dict[int, set[int]]) -> JobRow:
    row = _row(job, "unwatched", table)
    if job.has_mute_watcher:
        row.state = "starting" if row.age_s < watched.STARTS_WITHIN_S else "silent"
    else:
        row.attach = f"trainwatch attach {job.pid}"
    row.library, row.memory_bytes = job.library, _memory_bytes(job.members, table)
    row.gpus = sorted({index for pid in job.members for index in gpus.get(pid, ())})
    if not row.gpus and job.has_cuda:  # NVML has not answered, or gives the pids of a container's host.
        row.gpus = None
    return row


def _memory_bytes(members: list[int], table: ProcessTable) -> int | None:
    """Estimates the figure that a watcher measures. A fork is taken to share all that it has in common with its parent.

    To know better would take a walk through the job's page tables, which holds up its allocations.
    """
    private, shared = {}, 0
    for pid in members:
        status = procfs.read(f"{pid}/status")
        anonymous = procfs.number(status, b"RssAnon") or procfs.number(status, b"VmRSS") or 0  # gVisor has only this.
        private[pid] = anonymous + (procfs.number(status, b"VmSwap") or 0)
        shared = max(shared, procfs.number(status, b"RssShmem") or 0)
    stats = table.stats
    inherited = [min(private[pid], private.get(stats[pid].parent, 0)) for pid in members if stats[pid].has_not_execed]
    return (sum(private.values()) - sum(inherited) + shared) * 1024 or None


def _gpus_by_pid() -> dict[int, set[int]]:
    """Asks NVML which GPUs each process computes on. The answer is empty if it takes too long."""
    nvml = NvmlClient()
    try:
        readings = read_each([None], nvml.read, GPUS_WITHIN_S).get(None)
    finally:
        nvml.close()
    indexes: dict[int, set[int]] = {}
    for gpu in readings.gpus if readings else []:
        for pid in gpu.compute_pids:
            indexes.setdefault(pid, set()).add(gpu.index)
    return indexes
