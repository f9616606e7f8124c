"""Prepares the settings and the run's folder, before `run` or `attach` starts to watch."""

import importlib.util
import os
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

from trainwatch.cli.options import load_settings, say, with_receivers
from trainwatch.concurrency import SingleFlightWorker
from trainwatch.config.settings import Settings
from trainwatch.ecosystem import job_ids
from trainwatch.model.errors import TrainwatchError
from trainwatch.sensors import programs
from trainwatch.store.buckets import caching_driver_of
from trainwatch.store.folder import HANGS_AFTER_S, as_file_name, cannot_write, create_run
from trainwatch.watch.assignment import Assignment


class WatchOptions(NamedTuple):
    """Holds the values of `watching_options`."""

    preset: str | None
    config: Path | None
    sets: tuple[str, ...]
    out: Path | None
    ons: tuple[str, ...]
    job_id: str | None
    quiet: bool
    notify: tuple[str, ...]
    notify_finish: bool
    exec: str | None

    def settings(self) -> Settings:
        """Returns the settings, after checking all that can be checked before the job starts."""
        if self.job_id is not None and not self.job_id.strip():
            raise TrainwatchError("--job-id is empty", "If it comes from a shell variable, check that this is set")
        sets = [*self.sets, "telling.finish=true"] if self.notify_finish else self.sets
        settings = load_settings(self.preset, self.config, sets, self.ons)
        settings = with_receivers(settings, self.notify, self.exec)
        if self.notify_finish and not settings.notify:
            raise TrainwatchError("--notify-finish needs a URL to notify", "Add --notify URL")
        if settings.metrics.file or settings.metrics.listen:
            _check_metrics(settings.metrics.file)
        return settings


def begin(
    command: list[str],
    name: str,
    settings: Settings,
    options: WatchOptions,
    job_environment: Mapping[str, str],
    detail: str,
) -> Assignment:
    """Creates the run's folder, prints "watching" with `name` and `detail`, and returns the watcher's assignment."""
    is_later_task = job_ids.is_later_task(os.environ)
    quiet = options.quiet or is_later_task
    job_id = options.job_id or job_ids.job_id_in(job_environment)
    folder = _create_folder(options.out, name, job_id)
    if not quiet:
        destination = f"; incidents go to {folder}" if folder else ""
        say(f"watching {name}{detail}{destination}")
    spec = Assignment(command, settings, _as_bytes(folder), _as_bytes(programs.find_py_spy()), quiet)
    spec.job_id = job_id and as_file_name(job_id)
    spec.is_one_job = bool(options.job_id)
    spec.is_later_task = is_later_task
    if folder and job_id and (driver := _caching_driver_of(folder)):
        spec.is_folder_shared = False  # Nodes whose files arrive late would be taken for dead.
        if not is_later_task:
            say(
                f"warning: {folder} is on {driver}, which shows other nodes' files late. If the job has several "
                "watchers, each decides alone. Choose a folder on NFS or another shared file system with --out DIR"
            )
    return spec


def _check_metrics(file: str) -> None:
    if importlib.util.find_spec("prometheus_client") is None:
        hint = "In your clone of trainwatch, run pip install '.[metrics]'"
        raise TrainwatchError("metrics need the package prometheus-client", hint)
    if not file:
        return
    if os.path.isdir(file) or not os.access(os.path.dirname(file) or ".", os.W_OK):
        hint = "Name a file in a folder that exists and is writable"
        raise TrainwatchError(f"metrics.file: cannot write {file}", hint)


def _create_folder(out: Path | None, name: str, job_id: str | None) -> Path | None:
    """Returns the run's folder, or None after a warning. A mount that fails or hangs must not hold up the job."""

    def create() -> Path | OSError:
        try:
            return create_run(out, name, job_id)
        except OSError as error:
            return error

    result = SingleFlightWorker("folder").result_of(create, HANGS_AFTER_S)
    if isinstance(result, Path):
        return result
    say(cannot_write(out, result))
    return None


def _caching_driver_of(folder: Path) -> str | None:
    return SingleFlightWorker("folder").result_of(lambda: caching_driver_of(folder), HANGS_AFTER_S)


def _as_bytes(path: Path | str | None) -> bytes | None:
    return os.fsencode(path) if path else None
