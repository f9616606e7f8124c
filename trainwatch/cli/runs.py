"""trainwatch runs"""

import time
from pathlib import Path
from typing import Any

import click

from trainwatch.cli.options import PATH, emit, examples, say
from trainwatch.config import units
from trainwatch.model import codec, words
from trainwatch.model.errors import TrainwatchError
from trainwatch.report.plain import as_lines
from trainwatch.report.status import outcome
from trainwatch.store.folder import RUNS
from trainwatch.store.incidents import incidents_of
from trainwatch.store.removal import last_written_at, remove_run, runs_in
from trainwatch.watch.status_client import as_last_seen


@click.command(epilog=examples("runs", "runs --remove-older-than 30d"))
@click.option(
    "--remove-older-than", "age", metavar="DURATION", help="Remove those that ended so long ago, such as 30d."
)
@click.option("--format", "form", type=click.Choice(["text", "json"]), default="text", show_default=True)
@click.argument("folder", type=PATH, default=RUNS)
def runs(folder: Path, age: str | None, form: str) -> None:
    """List past runs with how each ended, or remove old ones."""
    try:
        before = None if age is None else time.time() - units.parse_duration(age)
    except ValueError as expected:
        raise TrainwatchError(f"--remove-older-than cannot be {age!r}", f"Give {expected}") from None
    if age and age.strip()[-1:].isdigit():
        raise TrainwatchError(f"--remove-older-than {age} has no unit", f"Write {age}d for days")
    if not folder.is_dir():
        raise TrainwatchError(f"there is no folder {folder}", "Name the one that holds your runs")
    rows = sorted(map(_row, runs_in(folder)), key=lambda each: each["unix_time"])
    if before is not None:
        old = [each for each in rows if each["unix_time"] < before and each["state"] in ("ended", "dead")]
        rows = [each for each in old if _remove(folder / each["run"])]
    if form == "json":
        emit(codec.encode_pretty({"runs" if before is None else "removed": rows}).decode())
    elif before is not None:
        say(f"removed {words.count(len(rows), 'run')}")
    else:
        width = max((len(each["run"]) for each in rows), default=0)
        lines = [f"{each['run']:<{width}}  {_in_words(each)}" for each in rows]
        emit(as_lines(lines or [f"No runs in {folder}."]), is_prose=True)


def _row(run: Path) -> dict[str, Any]:

    watched = sorted(as_last_seen(run), key=lambda each: (each.state == "running", bool(each.now.exit_status)))
    last = watched[-1] if watched else None
    # The file system's clock counts too, since another machine's may be behind.
    written_at = last_written_at(run)
    is_fresh = time.time() - written_at < 300
    return {
        "run": run.name,
        "state": last.state if last else "silent" if is_fresh else "dead",
        "outcome": outcome(last) if last else "left no status",
        "exit_status": last and last.now.exit_status,
        "elapsed_s": last and last.now.elapsed_s,
        "unix_time": written_at,
        "incidents": [each.stem.partition("-")[2] for each in incidents_of(run)],
    }


def _in_words(row: dict[str, Any]) -> str:
    length = f" ({words.duration(row['elapsed_s'])})" if row["elapsed_s"] else ""
    return f"{row['outcome']}{length}; {words.listed(row['incidents']) or 'no incidents'}"


def _remove(run: Path) -> bool:
    try:
        return remove_run(run)
    except OSError as error:
        raise TrainwatchError(f"cannot remove {run}: {error.strerror}", "Check whose it is") from None
