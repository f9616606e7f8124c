"""trainwatch scan"""

import math
import sys
from pathlib import Path

import click

from trainwatch.cli.options import PATH, load_settings, setting_options, write_report
from trainwatch.model import codec
from trainwatch.model.errors import TrainwatchError
from trainwatch.report import text
from trainwatch.report.plain import as_lines

BAR_ABOVE_BYTES = 20 * 10**6


@click.command()
@setting_options
@click.option("--format", "form", type=click.Choice(["text", "json"]), default="text", show_default=True)
@click.option("-o", "--output", type=PATH, metavar="FILE", help="Write the report here.")
@click.argument("logs", nargs=-1, metavar="LOG...")
def scan(
    logs: tuple[str, ...],
    preset: str | None,
    config: Path | None,
    sets: tuple[str, ...],
    form: str,
    output: Path | None,
) -> int:
    """Explain a job that was not watched, from its logs. `-` is stdin. Exits 1 on a finding."""
    from trainwatch.sensors.logfile import LogFile  # `run` starts sooner without the engine
    from trainwatch.watch import scan as scanning

    if not logs:
        raise TrainwatchError("no log to scan", "Name one, or give - and paste it: trainwatch scan slurm-123.out")
    if output and any(output.resolve() == Path(each).resolve() for each in logs):
        raise TrainwatchError(f"-o {output} would overwrite the log", "Name another file")
    settings, files = load_settings(preset, config, sets), [LogFile(each) for each in dict.fromkeys(logs)]
    size = sum(each.size for each in files)
    is_long = size > BAR_ABOVE_BYTES or (any(each.endswith(".gz") for each in logs) and size > BAR_ABOVE_BYTES / 10)
    if is_long and sys.stderr.isatty():
        with click.progressbar(length=size, label="trainwatch: reading", file=sys.stderr) as bar:
            found = scanning.scan(files, settings, bar.update)
    else:
        found = scanning.scan(files, settings, lambda _: None)
    progress = {
        name: _shown(value) for name, value in [("step", found.step), ("epoch", found.epoch), ("loss", found.loss)]
    }
    if form == "json":
        body = codec.encode_pretty(
            {"progress": progress, "incidents": found.incidents, "unseen": found.unseen}
        ).decode()
    else:
        reached = ", ".join(f"{name} {value}" for name, value in progress.items() if value is not None)
        ending = [f"Last training values: {reached or 'none found'}.", *(f"Not seen: {each}." for each in found.unseen)]
        body = "\n".join(
            [*map(text.render, found.incidents), as_lines(["No incidents."] * (not found.incidents) + ending)]
        )
    write_report(body, output)
    return int(bool(found.incidents))


def _shown(value: float | None) -> float | str | None:
    """JSON has no NaN."""
    if value is None or not math.isfinite(value):
        return None if value is None else str(value)
    return int(value) if value.is_integer() and abs(value) < 2**53 else value
