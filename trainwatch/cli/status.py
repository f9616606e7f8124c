"""Defines `trainwatch status`."""

import sys
import time
from pathlib import Path

import click
import msgspec

from trainwatch.cli.options import PATH, emit, examples, text_or_json_option
from trainwatch.model import codec
from trainwatch.model.errors import TrainwatchError
from trainwatch.report.status import Watched, render
from trainwatch.store.folder import latest_run
from trainwatch.store.incidents import incidents_of
from trainwatch.watch import status_client

# A job that has just started gets this long to write its first snapshot. A wrong folder costs the same wait.
FIRST_SNAPSHOT_WITHIN_S = 3.0
POLL_INTERVAL_S = 0.1
REFRESH_INTERVAL_S = 1.0
# Stack dumps use CPU on the job's machine, so they are taken less often.
REFRESH_INTERVAL_WITH_STACKS_S = 5.0

_CLEAR_SCREEN = "\x1b[H\x1b[2J"


@click.command(
    short_help="Show what a watched job is doing now.",
    epilog=examples("status", "status --follow", "status --stacks trainwatch-runs/slurm-123.0"),
)
@click.option("--follow", "-f", is_flag=True, help="Keep updating until the job ends.")
@click.option("--stacks", is_flag=True, help="Also show a stack dump of every process.")
@text_or_json_option
@click.argument("run", type=PATH, required=False)
def status(run: Path | None, follow: bool, stacks: bool, form: str) -> None:
    """Show a watched job's step, loss, step time, memory, GPUs, processes and open incidents.

    RUN is a run's folder. The default is the latest run in trainwatch-runs/.
    """
    run = (run or latest_run()).resolve()
    # This raises if the folder is not a run.
    incidents_of(run)
    _wait_for_first_snapshot(run)
    while True:
        nodes = status_client.ask(run, stacks)
        if form == "json":
            _print_json(nodes, follow)
        else:
            _print_text(nodes, follow)
        if not follow or all(node.state in ("dead", "ended") for node in nodes):
            return
        time.sleep(REFRESH_INTERVAL_WITH_STACKS_S if stacks else REFRESH_INTERVAL_S)


def _wait_for_first_snapshot(run: Path) -> None:
    deadline = time.monotonic() + FIRST_SNAPSHOT_WITHIN_S
    while not status_client.as_last_seen(run):
        if time.monotonic() > deadline:
            raise TrainwatchError(f"there is no status in {run}", f"To see its incidents, use trainwatch report {run}")
        time.sleep(POLL_INTERVAL_S)


def _print_json(nodes: list[Watched], follow: bool) -> None:
    tree = {"watchers": [{"state": node.state, **msgspec.to_builtins(node.now), "timeline": None} for node in nodes]}
    encoded = codec.encode(tree) + b"\n" if follow else codec.encode_pretty(tree)
    emit(encoded.decode())


def _print_text(nodes: list[Watched], follow: bool) -> None:
    text = render(nodes)
    if follow:
        text += "\n"
        if sys.stdout.isatty():
            emit(_CLEAR_SCREEN)
    emit(text, is_prose=True)
