"""trainwatch report"""

import os
from pathlib import Path

import click

from trainwatch.cli.options import PATH, say, write_report
from trainwatch.model import codec
from trainwatch.model.errors import TrainwatchError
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
    incidents, status = [], 0
    for file in files:
        try:
            incidents.append(read_incident(file))
        except TrainwatchError as error:
            if len(files) == 1:
                raise
            say(f"error: {error}")  # the others are still shown
            status = 2
    if form == "json":
        documents = [document for _, document in incidents]
        body = codec.encode_pretty(
            documents[0] if files == [*paths] and len(files) == 1 else {"incidents": documents}
        ).decode()
    else:
        body = "\n".join(text.render(incident) for incident, _ in incidents)
        body = body if files else as_lines([f"No incidents in {', '.join(map(str, paths))}."])
    write_report(body, output)
    return status
