"""Defines `trainwatch report`."""

import os
from pathlib import Path
from typing import Any, NamedTuple

import click

from trainwatch.cli.job_argument import JOB, STARTS_WITHIN_S, listing_choices, run_in
from trainwatch.cli.options import ERROR_STATUS, examples, say
from trainwatch.cli.report_runs import Sources
from trainwatch.cli.report_writer import ReportWriter, report_options
from trainwatch.model.errors import TrainwatchError
from trainwatch.model.incident import Incident
from trainwatch.parse.scripts import SCRIPT_SUFFIXES
from trainwatch.store.incidents import incidents_of, read_incident
from trainwatch.store.ownership import head_of
from trainwatch.store.snapshots import latest_attempt, snapshots_of
from trainwatch.watch.jobs.lookup import Lookup
from trainwatch.watch.lost_watcher import missing_ending
from trainwatch.watch.offline_merge import merged


class _Loaded(NamedTuple):
    """Holds an incident and its JSON, which keeps any fields that this release does not know."""

    incident: Incident
    json: Any


_ByFile = dict[Path, _Loaded]


@click.command(
    short_help="Show a run's incidents as text, Markdown, HTML or JSON.",
    epilog=examples("report", "report --anonymize -o bug.md", "report -o run.html train.py", "report node1/ node2/"),
)
@report_options
@click.argument("names", nargs=-1, type=JOB, metavar="[INCIDENT.json | JOB]...")
def report(names: tuple[str, ...], form: str | None, output: Path | None, anonymize: bool) -> int:
    """Show one incident, or all incidents of a run and its summary.

    JOB is a pid, a script's name, a project's folder or a run's folder. The default is the latest run in
    trainwatch-runs/, or else the one job there is.
    """
    paths = _runs_and_files(names)
    runs = [path for path in paths if os.path.isdir(path)]
    files = [file for path in paths for file in (incidents_of(path) if path in runs else [path])]
    if output and _is_one_of(output, files):
        raise TrainwatchError(f"-o {output} would overwrite the incident", "Name another file")
    loaded = _load(files)
    has_unreadable = len(loaded) < len(set(files))
    of_one_job = _merged_across_nodes(runs, loaded)
    loaded = of_one_job or (loaded | _missing_endings(runs, loaded))
    tree: dict[str, Any] = {"incidents": [json for _, json in loaded.values()]}
    summaries = [(run, snapshot) for run in runs for snapshot in snapshots_of(run)]
    if runs:
        tree["summaries"] = [snapshot for _, snapshot in summaries]
    if _are_all_from_earlier_starts(runs, loaded):
        say("the job's latest start had no incidents. These incidents are from earlier starts")
    ReportWriter(form, output, anonymize).write(
        tree,
        names=[(file.parent, file.stem) for file in loaded],
        sources=Sources([run for run, _ in summaries], of_one_job is not None, has_unreadable),
        is_one_file=not runs and len(files) == 1,
    )
    return ERROR_STATUS if has_unreadable else 0


def _runs_and_files(names: tuple[str, ...]) -> tuple[Path, ...]:
    lookup = Lookup(STARTS_WITHIN_S)

    def run_of(name: str | None) -> Path:
        with listing_choices("report"):
            found = lookup.run_or_job(name, needs_run=True)
        if found.note:
            say(found.note)
        return run_in(found)

    paths = [Path(name) if _is_incident_file(Path(name)) else run_of(name) for name in names] or [run_of(None)]
    return tuple(dict.fromkeys(paths))


def _is_incident_file(path: Path) -> bool:
    """Any file but a script counts, and so does a missing one with the suffix, so that its error is the right one."""
    if os.path.isdir(path) or path.suffix in SCRIPT_SUFFIXES:
        return False
    is_program = os.path.isfile(path) and os.access(path, os.X_OK) and (head_of(path) or b"").startswith(b"#!")
    return path.suffix == ".json" or (os.path.exists(path) and not is_program)


def _is_one_of(output: Path, files: list[Path]) -> bool:
    return os.path.exists(output) and any(os.path.exists(file) and output.samefile(file) for file in files)


def _load(files: list[Path]) -> _ByFile:
    """Reads the incidents. A damaged one gets an error line, and does not hide the others."""
    loaded: _ByFile = {}
    for file in files:
        try:
            loaded[file] = _Loaded(*read_incident(file))
        except TrainwatchError as error:
            if len(files) == 1:
                raise
            say(f"error: {error}")
    return loaded


def _incidents_in(run: Path, loaded: _ByFile) -> dict[Path, Incident]:
    return {file: incident for file, (incident, _) in loaded.items() if run in file.parents}


def _are_all_from_earlier_starts(runs: list[Path], loaded: _ByFile) -> bool:
    """Decides whether a folder that was used again holds only what went wrong before the job's latest start."""
    latest_watchers = {snapshot.job.watcher for run in runs for snapshot in latest_attempt(snapshots_of(run))}
    watchers = {incident.job.watcher if incident.job else "" for incident, _ in loaded.values()}
    if not latest_watchers or not watchers or "" in watchers:
        return False
    return watchers.isdisjoint(latest_watchers)


def _merged_across_nodes(runs: list[Path], loaded: _ByFile) -> _ByFile | None:
    """Returns the incidents of several nodes' folders as those of one job, or None if they cannot be merged."""
    if len(runs) < 2:
        return None
    incidents = merged({run: list(_incidents_in(run, loaded).values()) for run in runs})
    if incidents is None:
        return None
    file_by_id = {id(incident): file for file, (incident, _) in loaded.items()}
    # The stall that the merge builds from all nodes has no file.
    return {file_by_id.get(id(incident), Path("000-stall")): _Loaded(incident, incident) for incident in incidents}


def _missing_endings(runs: list[Path], loaded: _ByFile) -> _ByFile:
    """Returns a crash for each run whose watcher died before it could record how the job ended."""
    endings: _ByFile = {}
    for run in runs:
        incidents = _incidents_in(run, loaded)
        still_open = [(file.stem, incident) for file, incident in incidents.items() if incident.status == "open"]
        if ending := missing_ending(run, still_open):
            endings[run / "incidents/ending"] = _Loaded(ending, ending)
    return endings
