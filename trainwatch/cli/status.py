"""trainwatch status"""

import sys
import time
from pathlib import Path

import click
import msgspec

from trainwatch.cli.options import PATH, emit, examples
from trainwatch.model import codec
from trainwatch.model.errors import TrainwatchError
from trainwatch.report import status as view
from trainwatch.store.folder import latest_run
from trainwatch.store.incidents import incidents_of
from trainwatch.watch import status_client

FIRST_SNAPSHOT_WITHIN_S = 3.0
PAUSE_S = 1.0
PAUSE_WITH_STACKS_S = 5.0
_CLEAR = "\x1b[H\x1b[2J"


@click.command(epilog=examples("status", "status --follow", "status --stacks trainwatch-runs/slurm-123.0"))
@click.option("--follow", "-f", is_flag=True, help="Keep it live until the job ends.")
@click.option("--stacks", is_flag=True, help="Show where every process is.")
@click.option("--format", "form", type=click.Choice(["text", "json"]), default="text", show_default=True)
@click.argument("run", type=PATH, required=False)
def status(run: Path | None, follow: bool, stacks: bool, form: str) -> None:
    """Show what a job is doing now (default: the latest run)."""

    run = (run or latest_run()).resolve()
    incidents_of(run)
    deadline = time.monotonic() + FIRST_SNAPSHOT_WITHIN_S
    while not status_client.as_last_seen(run):
        if time.monotonic() > deadline:
            raise TrainwatchError(f"no watcher has left its status in {run}", f"Try: trainwatch report {run}")
        time.sleep(0.1)
    while True:
        watched = status_client.ask(run, stacks)
        if form == "json":
            tree = {
                "watchers": [{"state": state} | msgspec.to_builtins(now) | {"timeline": None} for state, now in watched]
            }
            emit((codec.encode(tree) + b"\n" if follow else codec.encode_pretty(tree)).decode())
        else:
            emit(_CLEAR if follow and sys.stdout.isatty() else "")
            emit(view.render(watched) + "\n" * follow, is_prose=True)
        if not follow or all(each.state in ("dead", "ended") for each in watched):
            return
        time.sleep(PAUSE_WITH_STACKS_S if stacks else PAUSE_S)
