"""Defines `trainwatch ps`."""

import os
import shutil
import time

import click

from trainwatch.cli.options import examples, require_linux, text_or_json_option
from trainwatch.cli.refreshing import print_json, print_text
from trainwatch.model import words
from trainwatch.model.outputs import Ps
from trainwatch.report.jobs import render
from trainwatch.report.plain import as_lines
from trainwatch.report.screen import UNKNOWN_COLUMNS

REFRESH_INTERVAL_S = 2.0  # A watcher takes a sample this often by default.


@click.command(
    short_help="List your training jobs on this machine, watched or not.",
    epilog=examples("ps", "ps --follow", "ps --format json"),
)
@click.option("--follow", "-f", is_flag=True, help="Keep updating until Ctrl-C.")
@text_or_json_option
def ps(follow: bool, form: str) -> None:
    """List your training jobs on this machine, from any folder, with their progress and open incidents.

    A job that nobody watches is listed with the command to attach to it. No job is paused or traced.
    """
    require_linux()
    from trainwatch.watch.jobs.rows import all_rows
    from trainwatch.watch.jobs.survey import Survey

    while True:
        survey = Survey()
        listing = Ps(all_rows(survey), sorted(survey.table.stuck))
        if form == "json":
            print_json(listing, follow)
        else:
            print_text(_as_text(listing), follow)
        if not follow:
            return
        time.sleep(REFRESH_INTERVAL_S)


def _as_text(listing: Ps) -> str:
    columns = shutil.get_terminal_size((UNKNOWN_COLUMNS, 0)).columns
    lines = render(listing.jobs, columns, os.environ.get("HOME", ""))
    if listing.stuck_pids:
        pids = words.listed([str(pid) for pid in listing.stuck_pids])
        lines.append(f"These processes hang in the kernel, and may be training jobs: {pids}")
    return as_lines(lines)
