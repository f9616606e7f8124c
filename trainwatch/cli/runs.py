"""Defines `trainwatch runs`."""

import os
import time
from pathlib import Path

import click

from trainwatch.cli.options import PATH, emit, examples, say, text_or_json_option
from trainwatch.config import units
from trainwatch.model import codec, words
from trainwatch.model.errors import TrainwatchError
from trainwatch.model.kinds import ADVICE_KINDS
from trainwatch.model.outputs import RemovedRuns, RunRow, Runs, WatcherState
from trainwatch.report import glance
from trainwatch.report.jobs import arguments_of
from trainwatch.report.plain import as_lines
from trainwatch.report.status import outcome
from trainwatch.report.table import table
from trainwatch.sensors.blocking_reads import read_each_apart
from trainwatch.store.folder import RUNS
from trainwatch.store.incidents import incidents_of
from trainwatch.store.recording import recordings_in
from trainwatch.store.removal import last_written_at, remove_run, runs_in
from trainwatch.watch.jobs.lookup import FOLDER_WITHIN_S, Lookup
from trainwatch.watch.status_client import as_last_seen

# A run with no status may be just starting. It counts as dead once nothing was written to it for this long.
DEAD_AFTER_S = 300


@click.command(
    short_help="List past runs, or remove old ones.",
    epilog=examples("runs", "runs ~/project", "runs --remove-older-than 30d"),
)
@click.option(
    "--remove-older-than",
    "age",
    metavar="DURATION",
    help="Remove the runs that ended longer ago than this, such as 30d.",
)
@text_or_json_option
@click.argument("folder", type=PATH, required=False)
def runs(folder: Path | None, age: str | None, form: str) -> None:
    """List past runs and how each ended, or remove old ones.

    FOLDER holds the runs, or is a project's folder. The default is trainwatch-runs/. Where there is none, the runs from
    all folders are listed.
    """
    remove_before = None if age is None else time.time() - _parse_age(age)
    # Only what is in a folder that the user has named, or stands in, is ever removed.
    if (folder or remove_before is not None) and not os.path.isdir(folder or RUNS):
        raise TrainwatchError(f"there is no folder {folder or RUNS}", "Name the folder that holds your runs")
    holder = _holder_of_runs(folder)
    rows = [_row(run, run.name) for run in runs_in(holder)]
    if remove_before is not None:
        _remove_old(holder, sorted(rows, key=lambda row: row.unix_time), remove_before, form)
        return
    if holder != folder or not rows:
        project = folder or (Path() if os.path.isdir(RUNS) else None)
        rows += _rows_elsewhere(project, holder)
    rows.sort(key=lambda row: row.unix_time - (row.elapsed_s or 0.0))
    if form == "json":
        emit(codec.encode_pretty(Runs(rows)).decode())
    else:
        lines = table([(row.run, arguments_of(row.command), _reached(row), _describe(row)) for row in rows])
        emit(as_lines(lines or [f"No runs in {folder or RUNS}."]), is_prose=True)


def _holder_of_runs(folder: Path | None) -> Path:
    if folder is None:
        return RUNS
    return folder / RUNS if os.path.isdir(folder / RUNS) and not runs_in(folder) else folder


def _rows_elsewhere(project: Path | None, holder: Path) -> list[RunRow]:
    """Returns the runs that --out has put in other places, or with no project all that are known, by their paths."""
    listed = os.path.realpath(holder)

    def row(run: Path) -> RunRow | None:
        try:
            return _row(run, str(run)) if recordings_in(run) and os.path.realpath(run.parent) != listed else None
        except TrainwatchError:  # It has just been removed.
            return None

    known = Lookup().runs_of(project)
    rows = read_each_apart(known, row, FOLDER_WITHIN_S)
    if unread := [str(run) for run in known if run not in rows]:
        say(f"warning: cannot read {words.listed(unread)}. Check that its file system answers")
    return list(filter(None, rows.values()))


def _parse_age(age: str) -> float:
    try:
        age_s = units.parse_duration(age)
    except ValueError as expected:
        raise TrainwatchError(f"--remove-older-than cannot be {age!r}", f"Give {expected}") from None
    # A bare number means seconds, so a user who meant days would lose nearly every run.
    if age.strip()[-1].isdigit():
        raise TrainwatchError(f"--remove-older-than {age} has no unit", f"Write {age}d for days")
    return age_s


def _row(run: Path, name: str) -> RunRow:
    # The last node stands for the run: one that is still running, or else one that failed.
    nodes = sorted(as_last_seen(run), key=lambda node: (node.state == "running", bool(node.now.exit_status)))
    # This time is from the file system, since the clock of the watcher's machine may be behind.
    written_at = last_written_at(run)
    kinds = [file.stem.partition("-")[2] for file in incidents_of(run)]
    if not nodes:
        state: WatcherState = "silent" if time.time() - written_at < DEAD_AFTER_S else "dead"
        return RunRow(name, state, "left no status", None, None, written_at, kinds, os.path.abspath(run))
    node = nodes[-1]
    # The snapshot of a running job may be half a minute old.
    since_s = max(0.0, time.time() - node.now.unix_time) if node.state == "running" else 0.0
    elapsed_s = round(node.now.elapsed_s + since_s, 2)
    now = node.now
    row = RunRow(name, node.state, outcome(node), now.exit_status, elapsed_s, written_at, kinds, os.path.abspath(run))
    row.command, row.step, row.loss = now.job.command, now.step, now.loss
    return row


def _reached(row: RunRow) -> str:
    figures = {"step": row.step, "loss": row.loss}
    return ", ".join(f"{name} {glance.number(value)}" for name, value in figures.items() if value is not None)


def _describe(row: RunRow) -> str:
    elapsed = f" ({words.duration(row.elapsed_s)})" if row.elapsed_s else ""
    faults = words.listed([kind for kind in row.incidents if kind not in ADVICE_KINDS])
    advice = words.listed(sorted(ADVICE_KINDS.intersection(row.incidents)))
    incidents = f"{faults or 'no faults'}; advice: {advice}" if advice else faults or "no incidents"
    return f"{row.outcome}{elapsed}; {incidents}"


def _remove_old(folder: Path, rows: list[RunRow], before: float, form: str) -> None:
    old = [row for row in rows if row.unix_time < before and row.state in ("ended", "dead")]
    removed = []
    for row in old:
        run = folder / row.run
        try:
            if remove_run(run):
                removed.append(row)
        except OSError as error:
            raise TrainwatchError(f"cannot remove {run}: {error.strerror}", "Check its owner and permissions") from None
    if form == "json":
        emit(codec.encode_pretty(RemovedRuns(removed)).decode())
    else:
        say(f"removed {words.count(len(removed), 'run')}")
