"""trainwatch report"""

import os
from pathlib import Path
from typing import Any

import click
import msgspec

from trainwatch.cli.options import PATH, say, write_report
from trainwatch.model import codec
from trainwatch.model.errors import TrainwatchError
from trainwatch.model.incident import Incident
from trainwatch.report import text
from trainwatch.report.plain import as_lines
from trainwatch.store.folder import latest_run
from trainwatch.store.incidents import incidents_of, read_incident


@click.command()
@click.option("--format", "form", type=click.Choice(["text", "json"]), default="text", show_default=True)
@click.option("-o", "--output", type=PATH, metavar="FILE", help="Write the report here.")
@click.argument("paths", nargs=-1, type=PATH, metavar="[INCIDENT.json | RUN]...")
def report(paths: tuple[Path, ...], form: str, output: Path | None) -> int:
    """Show one incident, or all of a run (default: the latest)."""
    paths = paths or (latest_run(),)
    files = [file for path in paths for file in (incidents_of(path) if os.path.isdir(path) else [path])]
    if output and any(os.path.realpath(output) == os.path.realpath(file) for file in files):
        raise TrainwatchError(f"-o {output} would overwrite the incident", "Name another file")
    read: dict[Path, tuple[Incident, dict[str, Any]]] = {}
    status = 0
    for file in files:
        try:
            read[file] = read_incident(file)
        except TrainwatchError as error:
            if len(files) == 1:
                raise
            say(f"error: {error}")  # the others are still shown
            status = 2
    incidents = [*read.values(), *(ending for path in paths if (ending := _missing_ending(path, read)))]
    if len(paths) > 1 and all(map(os.path.isdir, paths)):
        from trainwatch.watch.copies import merged

        by_folder = {path: [each for file, (each, _) in read.items() if path in file.parents] for path in paths}
        if (together := merged(by_folder)) is not None:
            incidents = [(each, msgspec.to_builtins(each)) for each in together]
    if form == "json":
        documents = [document for _, document in incidents]
        body = codec.encode_pretty(
            documents[0] if files == [*paths] and len(files) == 1 else {"incidents": documents}
        ).decode()
    else:
        body = "\n".join(text.render(incident) for incident, _ in incidents)
        body = body if files or incidents else as_lines([f"No incidents in {', '.join(map(str, paths))}."])
    write_report(body, output)
    return status


def _missing_ending(
    run: Path, read: dict[Path, tuple[Incident, dict[str, Any]]]
) -> tuple[Incident, dict[str, Any]] | None:
    if not os.path.isdir(run / "recording"):
        return None
    from trainwatch.watch.ending import missing_ending  # the engine takes long to import, and `run` loads this file

    earlier = [(file.stem, each) for file, (each, _) in read.items() if run in file.parents and each.status == "open"]
    ending = missing_ending(run, earlier)
    return (ending, msgspec.to_builtins(ending)) if ending else None
