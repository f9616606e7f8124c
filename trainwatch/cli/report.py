"""trainwatch report"""

import os
from pathlib import Path
from typing import Any

import click

from trainwatch.cli.options import PATH, examples, report_options, say
from trainwatch.cli.showing import Showing
from trainwatch.model.errors import TrainwatchError
from trainwatch.model.incident import Incident
from trainwatch.store.folder import latest_run
from trainwatch.store.incidents import incidents_of, read_incident
from trainwatch.store.snapshots import latest_attempt, snapshots_of
from trainwatch.watch.lost_watcher import missing_ending
from trainwatch.watch.offline_merge import merged

_Read = dict[Path, tuple[Incident, Any]]  # and its JSON, which may have fields that this release does not know


@click.command(
    epilog=examples("report", "report --anonymize -o bug.md", "report -o run.html runs/7", "report node1/ node2/")
)
@report_options
@click.argument("paths", nargs=-1, type=PATH, metavar="[INCIDENT.json | RUN]...")
def report(paths: tuple[Path, ...], form: str | None, output: Path | None, anonymize: bool) -> int:
    """Show one incident, or all of a run (default: the latest)."""

    paths = tuple(dict.fromkeys(paths)) or (latest_run(),)
    runs = [each for each in paths if os.path.isdir(each)]
    files = [file for path in paths for file in (incidents_of(path) if path in runs else [path])]
    if output and os.path.exists(output) and any(os.path.exists(file) and output.samefile(file) for file in files):
        raise TrainwatchError(f"-o {output} would overwrite the incident", "Name another file")
    read = _read(files)
    status = 2 if len(read) < len(set(files)) else 0
    read = _merged(runs, read) or read | _missing_endings(runs, read)
    tree: dict[str, Any] = {"incidents": [document for _, document in read.values()]}
    if runs:
        tree["summaries"] = [each for run in runs for each in snapshots_of(run)]
    _warn_of_earlier(runs, read)
    if_none = "No incident could be read." if status else f"No incidents in {', '.join(map(str, paths))}."
    names = [(each.parent, each.stem) for each in read]
    Showing(form, output, anonymize).show(tree, names, if_none=if_none, is_one_file=not runs and len(files) == 1)
    return status


def _read(files: list[Path]) -> _Read:
    read: _Read = {}
    for file in files:
        try:
            read[file] = read_incident(file)
        except TrainwatchError as error:
            if len(files) == 1:
                raise
            say(f"error: {error}")  # the others are still shown
    return read


def _warn_of_earlier(runs: list[Path], read: _Read) -> None:
    """A folder that was used again still holds what went wrong before the fix."""
    latest = {each.job.watcher for run in runs for each in latest_attempt(snapshots_of(run))}
    if latest and read and all(each.job and each.job.watcher not in {"", *latest} for each, _ in read.values()):
        say("the job's latest start had no incidents. These are from earlier ones")


def _merged(runs: list[Path], read: _Read) -> _Read | None:
    if len(runs) < 2:
        return None

    together = merged({run: [each for file, (each, _) in read.items() if run in file.parents] for run in runs})
    files = {id(incident): file for file, (incident, _) in read.items()}
    return None if together is None else {files.get(id(each), Path("000-stall")): (each, each) for each in together}


def _missing_endings(runs: list[Path], read: _Read) -> _Read:

    endings: _Read = {}
    for run in runs:
        earlier = [
            (file.stem, each) for file, (each, _) in read.items() if run in file.parents and each.status == "open"
        ]
        if ending := missing_ending(run, earlier):
            endings[run / "incidents/ending"] = (ending, ending)
    return endings
