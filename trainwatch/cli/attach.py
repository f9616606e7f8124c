"""Defines `trainwatch attach`."""

import os
from pathlib import Path
from typing import Any

import click

from trainwatch.cli.options import PATH, examples, require_linux, say, watching_options
from trainwatch.model.errors import TrainwatchError
from trainwatch.parse.commands import script


@click.command(
    short_help="Watch a job that is already running.",
    epilog=examples("attach 4312", "attach --log train.log --on stall=stop 4312"),
)
@watching_options
@click.option("--log", "logs", type=PATH, multiple=True, metavar="FILE", help="Also read this log file of the job.")
@click.argument("pid", type=click.IntRange(min=1))
def attach(pid: int, logs: tuple[Path, ...], **option_values: Any) -> int:
    """Watch a job that is already running.

    Ctrl-C detaches and leaves the job running. The action restart works only with `trainwatch run`.
    """
    require_linux()
    from trainwatch.cli.begin import WatchOptions, begin
    from trainwatch.job.statuses import STOPPED_BY_TRAINWATCH
    from trainwatch.parse.redact import redactor_for
    from trainwatch.sensors import procfs
    from trainwatch.watch import attach as attaching
    from trainwatch.watch.watcher_spec import WatcherSpec

    options = WatchOptions(**option_values)
    settings = options.settings()
    if "restart" in settings.on.values():
        hint = "Use --on KIND=stop, or start the job with trainwatch run"
        raise TrainwatchError("only `run` can restart a job", hint)
    attaching.check_process(pid)
    for log in logs:
        _check_log(log)
    pid = attaching.job_behind(pid)
    environment = procfs.environment_of(pid)
    redactor = redactor_for(settings.notify, environment)
    command = redactor.command(procfs.command_of(pid))
    spec = WatcherSpec.first(begin(command, script(command) or "job", settings, options, environment, f" (pid {pid})"))
    was_stopped = attaching.attach(pid, spec, redactor, [str(log) for log in logs])
    return STOPPED_BY_TRAINWATCH if was_stopped else 0


def _check_log(log: Path) -> None:
    if not os.path.exists(log):
        say(f"warning: {log} does not exist yet. It will be read when it appears. Check the path")
    elif not (os.path.isfile(log) and os.access(log, os.R_OK)):
        raise TrainwatchError(f"--log {log} is not a readable regular file", "Name the log file that the job writes")
