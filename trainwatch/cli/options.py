"""What several commands share."""

import contextlib
import os
import sys
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import click

from trainwatch.config.load import with_found_files, with_overrides
from trainwatch.config.settings import PRESETS, Settings
from trainwatch.model.errors import TrainwatchError
from trainwatch.report.terminal import notice

Command = TypeVar("Command", bound=Callable[..., Any])
PATH = click.Path(path_type=Path, readable=False)


class Watching(NamedTuple):
    """The options of `run` and `attach`."""

    preset: str | None
    config: Path | None
    sets: tuple[str, ...]
    out: Path | None
    ons: tuple[str, ...]
    job_id: str | None
    quiet: bool

    def settings(self) -> Settings:
        if self.job_id is not None and not self.job_id.strip():
            raise TrainwatchError("--job-id is empty", "Check that the variable which gives it is set")
        return load_settings(self.preset, self.config, self.sets, self.ons)


def setting_options(command: Command) -> Command:
    command = click.option("--set", "sets", multiple=True, metavar="KEY=VALUE", help="Change one setting.")(command)
    command = click.option("--config", type=PATH, metavar="FILE", help="Read settings from this YAML file.")(command)
    return click.option("--preset", type=click.Choice(list(PRESETS)), help="quick has a shorter clock.")(command)


def watching_options(command: Command) -> Command:
    for option in [
        click.option("--quiet", "-q", is_flag=True, help="Print verdicts and warnings only."),
        click.option("--job-id", metavar="ID", help="The same on every node of a job (default: the scheduler's)."),
        click.option("--on", "ons", multiple=True, metavar="KIND=ACTION", help="Such as stall=stop, or any=stop."),
        click.option(
            "--out", type=PATH, metavar="DIR", help="The run's folder (default: a new one in trainwatch-runs/)."
        ),
    ]:
        command = option(command)
    return setting_options(command)


def load_settings(preset: str | None, config: Path | None, sets: Sequence[str], ons: Sequence[str] = ()) -> Settings:
    return with_overrides(with_found_files(PRESETS[preset or "default"], say, config), config, sets, ons)


def require_linux() -> None:
    if sys.platform != "linux":
        hint = "Watch the job on Linux, or in WSL 2. `scan`, `report` and `replay` work here"
        raise TrainwatchError(f"watching a job needs Linux, and this is {sys.platform}", hint)


def say(text: str) -> None:
    with contextlib.suppress(OSError):
        os.write(2, notice(text).encode(errors="replace"))


def emit(text: str) -> None:
    """In any locale, and whatever the job's text holds."""
    sys.stdout.buffer.write(text.encode())
    sys.stdout.buffer.flush()


def write_report(text: str, output: Path | None) -> None:
    if output is None:
        emit(text)
        return
    try:
        output.write_bytes(text.encode())
    except OSError as error:
        raise TrainwatchError(f"cannot write {output}: {error.strerror}", "Name another file with -o") from None
