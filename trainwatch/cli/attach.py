"""Defines `trainwatch attach`."""

import os
from pathlib import Path
from typing import Any

import click

from trainwatch.cli.job_argument import JOB, listing_choices
from trainwatch.cli.options import PATH, examples, require_linux, say, watching_options
from trainwatch.model.errors import TrainwatchError
from trainwatch.parse.commands import script
from trainwatch.watch.jobs.lookup import SEE_PS, Lookup


@click.command(
    short_help="Watch a job that is already running.",
    epilog=examples("attach", "attach train.py", "attach --log train.log --on stall=stop 4312"),
)
@watching_options
@click.option("--log", "logs", type=PATH, multiple=True, metavar="FILE", help="Also read this log file of the job.")
@click.argument("job", type=JOB, required=False)
def attach(job: str | None, logs: tuple[Path, ...], **option_values: Any) -> int:
    """Watch a job that is already running.

    JOB is a pid, a script's name or a project's folder. The default is the one job that nobody watches.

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
    pid = _pid_of(job)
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


def _pid_of(name: str | None) -> int:
    lookup = Lookup()
    if name and name.isdecimal():
        return _pid_to_watch(int(name), lookup)
    unwatched = lookup.running(name, is_wanted=lambda job: not job.is_watched)
    if unwatched:
        with listing_choices("attach"):
            return lookup.one_of(name, unwatched).pid
    if watched := lookup.running(name):
        job = watched[0]
        raise TrainwatchError(f"{job.name} (pid {job.pid}) is watched already", f"See trainwatch status {job.pid}")
    raise TrainwatchError(f"no job {f'that fits {name}' if name else 'of yours'} is running", f"Give its pid. {SEE_PS}")


def _pid_to_watch(pid: int, lookup: Lookup) -> int:
    """Returns the pid as it was given, unless it is trainwatch's. The user may want just one part of a job watched."""
    from trainwatch.watch.attach import job_behind

    if job := lookup.survey.job_served_by(pid):
        return job.pid
    job = lookup.survey.job_of(pid)
    if job and not job.is_watched and job.pid != job_behind(pid) and pid in job.members:
        say(f"process {pid} is only a part of {job.name}. To watch all of it: trainwatch attach {job.pid}")
    return pid


def _check_log(log: Path) -> None:
    if not os.path.exists(log):
        say(f"warning: {log} does not exist yet. It will be read when it appears. Check the path")
    elif not (os.path.isfile(log) and os.access(log, os.R_OK)):
        raise TrainwatchError(f"--log {log} is not a readable regular file", "Name the log file that the job writes")
