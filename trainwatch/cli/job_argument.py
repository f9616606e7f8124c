"""Holds what the commands share that take a job by its pid, script or folder."""

import contextlib
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import click

from trainwatch import stderr
from trainwatch.cli.options import ERROR_STATUS, say
from trainwatch.model.errors import TrainwatchError
from trainwatch.report.jobs import short_folder
from trainwatch.report.plain import as_lines
from trainwatch.report.table import table
from trainwatch.watch.jobs.lookup import Found, SeveralFit

# A job that has only just been started gets this long to show itself.
STARTS_WITHIN_S = 3.0
CHOICES_LISTED = 20


class _JobName(click.Path):
    """Completes as a path in the shell, but stays as it was typed: ./train.py is one script, and train.py is any."""

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        if not value:
            self.fail("it is empty. If it comes from a shell variable, check that this is set", param, ctx)
        return value


JOB = _JobName()


@contextlib.contextmanager
def listing_choices(command: str) -> Iterator[None]:
    """Turns several jobs that fit into an error with a line to type for each."""
    try:
        yield
    except SeveralFit as error:
        say(f"error: {error}")
        home = os.environ.get("HOME", "")
        # What follows the command is a comment, so that a whole line can be pasted.
        rows = [
            (
                f"trainwatch {command} {choice.argument}",
                f"# {choice.script}",
                short_folder(choice.folder, home),
                choice.state,
            )
            for choice in error.choices[:CHOICES_LISTED]
        ]
        more = len(error.choices) - len(rows)
        lines = [*table(rows), *([f"and {more} more"] if more else [])]
        with contextlib.suppress(OSError):
            stderr.write(as_lines([f"  {line}" for line in lines]).encode(errors="replace"))
        raise click.exceptions.Exit(ERROR_STATUS) from None


def run_in(found: Found) -> Path:
    """Returns the run, for a command that can say nothing without one."""
    if found.run:
        return found.run
    assert found.job
    pid = found.job.pid
    raise TrainwatchError(f"{found.job.name} (pid {pid}) is not watched", f"To watch it: trainwatch attach {pid}")
