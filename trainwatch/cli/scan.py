"""trainwatch scan"""

import sys
from pathlib import Path

import click

from trainwatch.cli.options import examples, load_settings, report_options, setting_options
from trainwatch.cli.showing import Showing
from trainwatch.model import words
from trainwatch.model.errors import TrainwatchError
from trainwatch.sensors.logfile import LogFile
from trainwatch.watch import scan as scanning

BAR_ABOVE_BYTES = 20 * 10**6


@click.command(epilog=examples("scan slurm-123.out", "scan --anonymize -o report.md rank*.log"))
@setting_options
@report_options
@click.argument("logs", nargs=-1, metavar="LOG...")
def scan(
    logs: tuple[str, ...],
    preset: str | None,
    config: Path | None,
    sets: tuple[str, ...],
    form: str | None,
    output: Path | None,
    anonymize: bool,
) -> int:
    """Explain a job that was not watched, from its logs. `-` is stdin. Exits 1 on a finding."""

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
    reached = {"step": found.step, "epoch": found.epoch, "loss": found.loss}
    progress = {name: words.json_number(value) for name, value in reached.items()}
    tree = {"progress": progress, "incidents": found.incidents, "unseen": found.unseen}
    values = ", ".join(f"{name} {value}" for name, value in progress.items() if value is not None)
    names = [("", f"{number:03}-{each.kind}") for number, each in enumerate(found.incidents, 1)]
    Showing(form, output, anonymize).show(tree, names, notes=[f"Last training values: {values or 'none found'}."])
    return int(bool(found.incidents))
