"""trainwatch attach"""

import os
from pathlib import Path
from typing import Any

import click

from trainwatch.cli.options import PATH, Watching, examples, require_linux, say, watching_options
from trainwatch.model.errors import TrainwatchError
from trainwatch.parse.commands import script


@click.command(epilog=examples("attach 4312", "attach --log train.log --on stall=stop 4312"))
@watching_options
@click.option("--log", "logs", type=PATH, multiple=True, metavar="FILE", help="A log of the job to follow.")
@click.argument("pid", type=click.IntRange(min=1))
def attach(pid: int, logs: tuple[Path, ...], **options: Any) -> int:
    """Watch a job that is running already. Ctrl-C leaves it running."""
    require_linux()
    from trainwatch.cli.begin import begin, redactor_for
    from trainwatch.job.front import STOPPED_BY_TRAINWATCH
    from trainwatch.sensors import procfs
    from trainwatch.watch import attach as attaching

    watching = Watching(**options)
    settings = watching.settings()
    if "restart" in settings.on.values():
        raise TrainwatchError("only `run` can restart a job", "Use --on KIND=stop, or start it with trainwatch run")
    attaching.check_process(pid)
    for log in logs:
        if not os.path.exists(log):
            say(f"warning: there is no {log} yet. It is followed once it appears; check the path")
        elif not (os.path.isfile(log) and os.access(log, os.R_OK)):
            raise TrainwatchError(
                f"--log {log} is not a regular file that can be read", "Name the file that the job writes"
            )
    pid = attaching.job_behind(pid)
    environment = procfs.environment_of(pid)
    redactor = redactor_for(settings, environment)
    command = redactor.command(procfs.command_of(pid))
    spec = begin(command, settings, watching, environment, f"{script(command) or 'the job'} (pid {pid})")
    return STOPPED_BY_TRAINWATCH if attaching.attach(pid, spec, redactor, [str(each) for each in logs]) else 0
