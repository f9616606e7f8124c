"""What `run` and `attach` do before the watching begins."""

import os
from pathlib import Path

from trainwatch.cli.options import say
from trainwatch.config.settings import Settings
from trainwatch.sensors import pyspy
from trainwatch.store.folder import create_run
from trainwatch.watch.assignment import Assignment
from trainwatch.watch.outlets import cannot_write


def begin(
    command: list[str], settings: Settings, out: Path | None, quiet: bool, what: str, lost: str = ""
) -> Assignment:
    try:
        run: Path | None = create_run(out, command)
    except OSError as error:
        run = None
        say(cannot_write(out, error))
    if not quiet:
        say(f"watching {what}{lost}" + (f"; incidents go to {run}" if run else ""))
    py_spy = pyspy.find()
    return Assignment(
        command, settings, os.fsencode(run) if run else None, os.fsencode(py_spy) if py_spy else None, quiet
    )
