"""What `run` and `attach` do before the watching begins."""

import os
from collections.abc import Mapping
from pathlib import Path

from trainwatch.cli.options import Watching, say
from trainwatch.concurrency import SingleFlightWorker
from trainwatch.config.settings import Settings
from trainwatch.parse.redact import Redactor, secrets_in
from trainwatch.sensors import programs, scheduler
from trainwatch.store.folder import HANGS_AFTER_S, as_file_name, cannot_write, create_run
from trainwatch.watch.watcher_spec import WatcherSpec


def redactor_for(settings: Settings, environment: Mapping[str, str]) -> Redactor:
    redactor = Redactor()
    redactor.learn_environment(environment)
    redactor.learn(secret for url in settings.notify for secret in secrets_in(url))
    return redactor


def begin(
    command: list[str],
    settings: Settings,
    watching: Watching,
    environment: Mapping[str, str],
    what: str,
    lost: str = "",
) -> WatcherSpec:
    """`environment` is the job's."""
    out, quiet = watching.out, watching.quiet or scheduler.is_later_task(os.environ)
    job_id = watching.job_id or scheduler.job_id_in(environment)
    # A mount that hangs must not keep the job from starting.
    run = SingleFlightWorker("folder").result_of(lambda: _create(out, command, job_id), HANGS_AFTER_S)
    if not isinstance(run, Path):
        say(cannot_write(out, run))
        run = None
    if not quiet:
        say(f"watching {what}{lost}" + (f"; incidents go to {run}" if run else ""))
    py_spy = programs.find_py_spy()
    spec = WatcherSpec(
        command, settings, os.fsencode(run) if run else None, os.fsencode(py_spy) if py_spy else None, quiet
    )
    spec.job_id, spec.is_one_job = job_id and as_file_name(job_id), bool(watching.job_id)
    spec.is_later_task = scheduler.is_later_task(os.environ)
    return spec


def _create(out: Path | None, command: list[str], job_id: str | None) -> Path | OSError:
    try:
        return create_run(out, command, job_id)
    except OSError as error:
        return error
