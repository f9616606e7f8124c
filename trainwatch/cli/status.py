"""Defines `trainwatch status`."""

import math
import os
import shlex
import time
from pathlib import Path

import click

from trainwatch.cli.job_argument import JOB, STARTS_WITHIN_S, listing_choices
from trainwatch.cli.options import examples, say, text_or_json_option
from trainwatch.cli.refreshing import print_json, print_text
from trainwatch.config import units
from trainwatch.model import words
from trainwatch.model.errors import TrainwatchError
from trainwatch.model.outputs import JobRow, Status
from trainwatch.report import jobs as job_text
from trainwatch.report.plain import as_lines
from trainwatch.report.status import Watched, render
from trainwatch.store.incidents import incidents_of
from trainwatch.watch import status_client
from trainwatch.watch.jobs.lookup import Found, Lookup
from trainwatch.watch.jobs.rows import rows_of
from trainwatch.watch.jobs.survey import Survey

REFRESH_INTERVAL_S = 1.0
# Stack dumps use CPU on the job's machine, so they are taken less often.
REFRESH_INTERVAL_WITH_STACKS_S = 5.0
OTHERS_LISTED = 4


@click.command(
    short_help="Show what a job is doing now, or wait until something happens.",
    epilog=examples("status", "status --follow train.py", "status --stacks 4312", "status --wait --timeout 10min"),
)
@click.option("--follow", "-f", is_flag=True, help="Keep updating until the job ends.")
@click.option("--stacks", is_flag=True, help="Also show a stack dump of every process.")
@click.option(
    "--wait",
    is_flag=True,
    help="Return when an incident is open or the job ends. The exit status is 0 if it finished, 3 for an incident, 4"
    " if it failed or was stopped, 5 if its end is not known, and 6 after --timeout.",
)
@click.option(
    "--after", type=click.IntRange(min=0), metavar="N", help="With --wait, skip the incidents up to this number."
)
@click.option("--timeout", metavar="DURATION", help="With --wait, give up after this long, such as 10min.")
@text_or_json_option
@click.argument("jobs", nargs=-1, type=JOB, metavar="[JOB]...")
def status(
    jobs: tuple[str, ...], follow: bool, stacks: bool, wait: bool, after: int | None, timeout: str | None, form: str
) -> int:
    """Show a job's progress, time left, loss, step time, memory, GPUs, processes and open incidents.

    JOB is a pid, a script's name, a project's folder or a run's folder. The default is the latest run in
    trainwatch-runs/, or else the one job there is.
    """
    names: list[str | None] = [*dict.fromkeys(jobs)] or [None]
    if wait:
        if follow or stacks or len(names) > 1:
            raise TrainwatchError("--wait takes one job, and neither --follow nor --stacks", "Leave out the rest")
        from trainwatch.cli.status_wait import wait_for

        return wait_for(names[0], after, _seconds(timeout), form)
    if after is not None or timeout is not None:
        raise TrainwatchError("--after and --timeout need --wait", "Add --wait")
    lookup = Lookup(STARTS_WITHIN_S)
    with listing_choices("status"):
        found = [lookup.run_or_job(name) for name in names]
    for each in found:
        if each.note:
            say(each.note)
    _show(found, lookup.survey, follow, stacks, form)
    return 0


def _seconds(timeout: str | None) -> float:
    try:
        return math.inf if timeout is None else units.parse_duration(timeout)
    except ValueError as expected:
        raise TrainwatchError(f"--timeout cannot be {timeout!r}", f"Give {expected}") from None


def _show(found: list[Found], survey: Survey, follow: bool, stacks: bool, form: str) -> None:
    runs = list(dict.fromkeys((status_client.pinned(each.run), each.watcher) for each in found if each.run))
    for run, watcher in runs:
        incidents_of(run)  # This raises if the folder cannot be read.
        status_client.await_first_snapshot(run, watcher, STARTS_WITHIN_S)
    unwatched = rows_of([each.job for each in found if each.job and not each.run], survey.table)
    while True:
        shown = [(run, status_client.ask(run, stacks, watcher)) for run, watcher in runs]
        nodes = [node for _, of_run in shown for node in of_run]
        others = _others(survey, nodes, unwatched)
        if form == "json":
            watchers = [status_client.as_output(node, run) for run, of_run in shown for node in of_run]
            print_json(Status(watchers, unwatched, others), follow)
        else:
            print_text(_as_text(shown, unwatched, others), follow)
        if not follow or all(node.state in ("dead", "ended") for node in nodes):
            return
        time.sleep(REFRESH_INTERVAL_WITH_STACKS_S if stacks else REFRESH_INTERVAL_S)
        survey = Survey()


def _others(survey: Survey, nodes: list[Watched], unwatched: list[JobRow]) -> list[JobRow]:
    """Returns the jobs that run in the same folders as those shown."""
    folders = {node.now.job.cwd for node in nodes} | {row.folder for row in unwatched}
    watchers = {node.now.job.watcher for node in nodes}
    pids = {row.pid for row in unwatched} | {node.now.job.pid for node in nodes if node.state != "ended"}
    others = [job for job in survey.jobs if job.cwd in folders and job.pid not in pids]
    others = [job for job in others if Found(None, job).watcher not in watchers]
    return rows_of(others, survey.table, asks_nvml=False)


def _as_text(shown: list[tuple[Path, list[Watched]]], unwatched: list[JobRow], others: list[JobRow]) -> str:
    is_one = len(shown) + len(unwatched) == 1
    blocks = [("" if is_one else as_lines([f"== {_from_here(run)}"])) + render(nodes) for run, nodes in shown]
    blocks += [as_lines(job_text.unwatched_lines(row)) for row in unwatched]
    if others:
        listed = words.listed([job_text.in_brief(row) for row in others], OTHERS_LISTED)
        command = f"trainwatch status {others[0].pid}" if len(others) == 1 else "trainwatch ps"
        blocks.append(as_lines([f"Also running in that folder: {listed}", f"  More   {command}"]))
    return "\n".join(blocks)


def _from_here(run: Path) -> str:
    here = os.path.join(os.path.realpath("."), "")
    return shlex.quote(str(run).removeprefix(here))
