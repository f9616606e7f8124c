"""Finds the watched jobs by the notices of their watchers. watch/presence.py is the other side."""

import contextlib
import itertools
import os
import time
from collections.abc import Iterable
from pathlib import Path

import msgspec

from trainwatch.job.spawn import PROCESS_NAME
from trainwatch.sensors import procfs
from trainwatch.sensors.process_table import ProcessTable
from trainwatch.watch.jobs.job import FoundWatcher, Job
from trainwatch.watch.presence import FILE_NAME, Notice

MAX_NOTICE_BYTES = 5 * 10**6
READ_TRIES = 3  # A notice that is being overwritten may be read torn.
POLL_EVERY_S = 0.01
# A `run` or `attach` that has posted no notice by this age is not going to.
STARTS_WITHIN_S = 20.0
ANALYSER_WITHIN_S = 5.0  # A front that is older than this, and has no analyser, has lost it.


def watched_jobs(table: ProcessTable) -> list[Job]:
    """Returns one job for each watcher, except where several watch the ranks of one job, or the same process."""
    jobs: dict[object, Job] = {}
    for watcher in filter(None, (_watcher(pid) for pid, stat in table.stats.items() if stat.name == PROCESS_NAME)):
        notice, pid = watcher.notice, _job_pid(watcher.notice, table)
        parent = table.stats[watcher.pid].parent
        front = [parent] if notice.is_under_front and parent in table.stats and _is_ours(parent, table) else []
        is_rank = notice.job_id and notice.snapshot and notice.snapshot.job.has_ranks_elsewhere
        key = (notice.known.run, notice.job_id) if is_rank else pid or watcher.pid
        # A job that has just ended has no pid. Its watcher's stands in until that has written the last snapshot.
        job = jobs.setdefault(key, Job(pid or watcher.pid, [], notice.known.cwd, notice.known.scripts, notice.command))
        job.watchers.append(watcher)
        job.roots += [*front, watcher.pid, *([pid] if pid else [])]
        job.run = job.run or (notice.known.folder if notice.known.run else None)
    return list(jobs.values())


def starting_watchers(table: ProcessTable, jobs: Iterable[Job]) -> list[int]:
    """Returns the processes that are about to watch a job, such as a `trainwatch run` that was just put behind &."""
    posted = [watcher.pid for job in jobs for watcher in job.watchers if watcher.notice.snapshot]
    started = {pid for watcher in (*posted, os.getpid()) for pid in (watcher, *table.ancestors(watcher))}
    young = [pid for pid in table.stats if pid not in started and table.age_s(pid) < STARTS_WITHIN_S]
    return [pid for pid, command in table.commands(young).items() if _begins_to_watch(pid, command, table)]


def has_analyser(pid: int, table: ProcessTable) -> bool:
    """Says whether the process is the front of a `trainwatch run` whose watcher is alive."""
    return _is_ours(pid, table) and any(_is_ours(child, table) for child in table.children(pid))


def ring(watchers: Iterable[FoundWatcher]) -> None:
    """Asks the watchers for fresh notices, and waits for none."""
    for watcher in watchers:
        bell = f"{watcher.pid}/fd/{watcher.notice.bell_fd}"
        # If another process had the pid by now, this would be one of its own files.
        if procfs.link(bell) == f"pipe:[{watcher.notice.bell_inode}]":
            with contextlib.suppress(OSError), open(f"/proc/{bell}", "wb", 0, opener=_open_without_waiting) as pipe:
                pipe.write(b"?")


def await_answers(watchers: Iterable[FoundWatcher], until: float) -> None:
    """Takes in the fresh notices that come before that monotonic time. The other watchers keep their last one."""
    waiting = [(watcher, watcher.notice.shown_at) for watcher in watchers]
    while True:
        for watcher, _ in waiting:
            watcher.notice = _notice(watcher.pid, watcher.notice_fd) or watcher.notice
        waiting = [(watcher, shown_at) for watcher, shown_at in waiting if watcher.notice.shown_at == shown_at]
        if not waiting or time.monotonic() >= until:
            return
        time.sleep(POLL_EVERY_S)


def run_as_seen_from_here(job: Job) -> Path | None:
    """Returns the run's folder. One that is inside a container is reached through its watcher's root."""
    watcher = job.watchers[0].pid if job.watchers else None
    # A watcher that has just ended has no mounts.
    if job.run is None or procfs.link(f"{watcher}/ns/mnt") in ("", procfs.link("self/ns/mnt")):
        return job.run
    inside = Path(f"/proc/{watcher}/root{job.run}")
    try:
        return job.run if inside.samefile(job.run) else inside
    except OSError:
        return inside if os.path.isdir(inside) else job.run


def _open_without_waiting(path: str, _flags: int) -> int:
    return os.open(path, os.O_WRONLY | os.O_NONBLOCK | os.O_NOCTTY)


def _is_ours(pid: int, table: ProcessTable) -> bool:
    return table.stats[pid].name == PROCESS_NAME


def _begins_to_watch(pid: int, command: list[str], table: ProcessTable) -> bool:
    names = [word.rpartition("/")[2] for word in command]
    if "trainwatch-front" in names:
        return table.age_s(pid) < ANALYSER_WITHIN_S or has_analyser(pid, table)
    return not {("trainwatch", "run"), ("trainwatch", "attach")}.isdisjoint(itertools.pairwise(names))


def _watcher(pid: int) -> FoundWatcher | None:
    for fd in procfs.numbers_in(f"{pid}/fd"):
        if procfs.link(f"{pid}/fd/{fd}").startswith(f"/memfd:{FILE_NAME}") and (notice := _notice(pid, fd)):
            return FoundWatcher(pid, fd, notice)
    return None


def _notice(pid: int, fd: int) -> Notice | None:
    for _ in range(READ_TRIES):
        with contextlib.suppress(msgspec.DecodeError, UnicodeError, RecursionError):
            return msgspec.json.decode(procfs.read(f"{pid}/fd/{fd}", MAX_NOTICE_BYTES).partition(b"\n")[0], type=Notice)
    return None


def _job_pid(notice: Notice, table: ProcessTable) -> int | None:
    """Returns the pid that the job has here. It differs from the watcher's own number if that is in a container."""
    if notice.known.system == procfs.this_system():
        return notice.job_pid if procfs.is_running(notice.job_pid, notice.job_start_ticks) else None
    for pid, stat in table.stats.items():
        is_as_old = stat.start_ticks == notice.job_start_ticks
        if is_as_old and procfs.field(procfs.read(f"{pid}/status"), b"NSpid")[-1:] == [b"%d" % notice.job_pid]:
            return pid
    return None
