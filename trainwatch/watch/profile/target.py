"""Finds the job that the argument of `profile` stands for, and the ranks of its processes."""

from pathlib import Path
from typing import NamedTuple

from trainwatch.model.errors import TrainwatchError
from trainwatch.model.snapshot import Snapshot
from trainwatch.sensors import procfs
from trainwatch.sensors.blocking_reads import read_each_apart
from trainwatch.store.incidents import incidents_of
from trainwatch.watch import status_client
from trainwatch.watch.attach import check_process, job_behind
from trainwatch.watch.jobs.job import Job
from trainwatch.watch.jobs.lookup import FOLDER_WITHIN_S, Lookup


class Target(NamedTuple):
    """The job's first process, and what its watcher knows."""

    pid: int
    ranks: dict[int, tuple[int, int]]  # By pid, these are the rank and the world size.


def target_named(name: str | None) -> Target:
    lookup = Lookup()
    if name and (run := lookup.named_run(name)):
        return target_of_run(run)
    if name and name.isdecimal():
        pid = int(name)
        job = lookup.survey.job_served_by(pid) or lookup.survey.job_of(pid)
        # Where each rank has its own watcher, no one process of the job is above them all.
        return _target_of_job(job) if job and len(job.watchers) <= 1 else target_of_pid(pid)
    latest = None if name else lookup.named_run(None)
    jobs = lookup.running(name)
    # The latest run here may be on another machine. A job from another folder is not meant then.
    is_meant = latest and all(job.cwd != procfs.link("self/cwd") for job in jobs) and _is_running(latest)
    if jobs and not is_meant:
        return _target_of_job(lookup.one_of(name, jobs))
    run = latest or lookup.run_or_job(name).run
    assert run  # No job is running, so what fits is a run.
    return target_of_run(run)


def _is_running(run: Path) -> bool:
    return any(node.state == "running" for node in status_client.as_last_seen(run))


def _target_of_job(job: Job) -> Target:
    check_process(job.pid, "profile")
    runs = [job.run] if job.run else []
    for nodes in read_each_apart(runs, status_client.as_last_seen, FOLDER_WITHIN_S).values():
        for node in nodes:
            if node.now.watcher and node.now.watcher[0] == procfs.this_system() and node.now.job.pid == job.pid:
                return Target(job.pid, _ranks_in(node.now))
    return Target(job.pid, {})


def target_of_pid(pid: int) -> Target:
    check_process(pid, "profile")
    return Target(job_behind(pid), {})


def target_of_run(run: Path) -> Target:
    """Returns the part of the run's job that runs on this machine."""
    incidents_of(run)  # This raises if the folder is not a run.
    nodes = status_client.as_last_seen(run)
    if not nodes:
        raise TrainwatchError(f"there is no status in {run}", "If its job runs, give its pid: trainwatch profile PID")
    running = [node.now for node in nodes if node.state != "ended"]
    if not running:
        raise TrainwatchError(f"the job of {run} has ended", f"To see where its time went: trainwatch report {run}")
    here = [now for now in running if now.watcher and now.watcher[0] == procfs.this_system()]
    if not here:
        job = running[0].job
        hint = f"Run this there, and in the job's container if it has one: trainwatch profile {job.pid}"
        raise TrainwatchError(f"the job of {run} was started on {job.host}, and cannot be seen from here", hint)
    if len(here) > 1:
        pids = ", ".join(str(now.job.pid) for now in here)
        hint = f"Give the pid of their launcher, or one of {pids}: trainwatch profile PID"
        raise TrainwatchError(f"{run} has {len(here)} watchers on this machine", hint)
    return _target_in(here[0], run)


def _target_in(now: Snapshot, run: Path) -> Target:
    pid = now.job.pid or 0
    stat = procfs.stat_of(pid)
    # A watcher that was killed has not recorded the end, and another program may have the pid by now.
    is_later_process = procfs.latest_start_time(pid) - 2 * procfs.START_TIME_ERROR_S > now.unix_time
    if stat is None or stat.has_ended or is_later_process:
        raise TrainwatchError(f"the job of {run} has ended", f"To see where its time went: trainwatch report {run}")
    check_process(pid, "profile")
    return Target(pid, _ranks_in(now))


def _ranks_in(now: Snapshot) -> dict[int, tuple[int, int]]:
    ranks = {each.pid: each.rank for each in now.processes if each.role == "rank" and each.rank is not None}
    return {pid: (rank, now.job.ranks or len(ranks)) for pid, rank in ranks.items()}
