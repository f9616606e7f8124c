"""What several commands share."""

import contextlib
import importlib.util
import os
import sys
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import click
from msgspec.structs import replace

from trainwatch import stderr
from trainwatch.config.keys import ACTIONS, all_keys
from trainwatch.config.load import with_found_files, with_overrides
from trainwatch.config.settings import PRESETS, Settings
from trainwatch.model.errors import TrainwatchError
from trainwatch.model.kinds import KINDS
from trainwatch.report.plain import notice
from trainwatch.report.screen import for_screen

Command = TypeVar("Command", bound=Callable[..., Any])


class _UntouchedPath(click.Path):
    """Completed as a path by the shell. click's own would look it up, and wait for ever on a mount that hangs."""

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        return Path(value)


PATH = _UntouchedPath()


class Watching(NamedTuple):
    """The options of `run` and `attach`."""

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
        if self.job_id is not None and not self.job_id.strip():
            raise TrainwatchError("--job-id is empty", "Check that the variable which gives it is set")
        sets = [*self.sets, *["telling.finish=true"] * self.notify_finish]
        settings = with_receivers(load_settings(self.preset, self.config, sets, self.ons), self.notify, self.exec)
        if self.notify_finish and not settings.notify:
            raise TrainwatchError("--notify-finish has nobody to tell", "Add --notify URL")
        if settings.metrics.file or settings.metrics.listen:
            _check_metrics(settings.metrics.file)
        return settings


def with_receivers(settings: Settings, urls: Sequence[str], command: str | None) -> Settings:
    """Checked now, so that a typo shows before the job starts, and not at night."""
    urls = tuple(dict.fromkeys([*settings.notify, *os.environ.get("TRAINWATCH_NOTIFY", "").split(), *urls]))
    settings = replace(settings, notify=urls, exec=settings.exec if command is None else command)
    if settings.notify or settings.exec:
        from trainwatch.actions import hook, notify

        for url in settings.notify:
            notify.check(url)
        if settings.exec:
            hook.check(settings.exec)
    return settings


def _check_metrics(file: str) -> None:
    if importlib.util.find_spec("prometheus_client") is None:
        raise TrainwatchError("metrics need prometheus-client", "In trainwatch's clone: pip install '.[metrics]'")
    if file and (os.path.isdir(file) or not os.access(os.path.dirname(file) or ".", os.W_OK)):
        raise TrainwatchError(f"metrics.file: cannot write {file}", "Name a file in a folder that is there, and yours")


def setting_options(command: Command) -> Command:
    command = click.option(
        "--set", "sets", multiple=True, metavar="KEY=VALUE", shell_complete=_keys, help="Change one setting."
    )(command)
    command = click.option("--config", type=PATH, metavar="FILE", help="Read settings from this YAML file.")(command)
    return click.option("--preset", type=click.Choice(list(PRESETS)), help="quick has a shorter clock.")(command)


def receiver_options(command: Command) -> Command:
    command = click.option("--exec", metavar="COMMAND", help="Run this with each incident's file.")(command)
    return click.option("--notify", multiple=True, metavar="URL", help="A webhook, or any URL of apprise's.")(command)


def report_options(command: Command) -> Command:
    for option in [
        click.option("--anonymize", is_flag=True, help="Leave out user names, host names and home paths."),
        click.option("-o", "--output", type=PATH, metavar="FILE", help="Write it here; the ending picks the format."),
        click.option(
            "--format", "form", type=click.Choice(["text", "markdown", "html", "json"]), help="[default: text]"
        ),
    ]:
        command = option(command)
    return command


def examples(*lines: str) -> str:
    return "\b\nExamples:\n" + "\n".join(f"  trainwatch {each}" for each in lines)


def _actions(_context: object, _option: object, begun: str) -> list[str]:
    return [each for kind in ["any", *KINDS] for action in ACTIONS if (each := f"{kind}={action}").startswith(begun)]


def _keys(_context: object, _option: object, begun: str) -> list[str]:
    return [f"{each}=" for each in all_keys() if each.startswith(begun)]


def watching_options(command: Command) -> Command:
    for option in [
        click.option("--quiet", "-q", is_flag=True, help="Print verdicts and warnings only."),
        click.option("--job-id", metavar="ID", help="The same on every node of a job (default: the scheduler's)."),
        click.option("--notify-finish", is_flag=True, help="Notify when the job ends, too."),
        receiver_options,
        click.option(
            "--on",
            "ons",
            multiple=True,
            metavar="KIND=ACTION",
            shell_complete=_actions,
            help="Such as stall=stop, or any=restart.",
        ),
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
        stderr.write(for_screen(notice(text), 2))


def emit(text: str, is_prose: bool = False) -> None:
    """In any locale, and whatever the job's text holds. Prose is fitted to the screen."""
    sys.stdout.buffer.write(for_screen(text, 1) if is_prose else text.encode(errors="replace"))
    sys.stdout.buffer.flush()


def write_report(text: str, output: Path | None, is_prose: bool = False) -> None:
    if output is None:
        emit(text, is_prose)
        return
    try:
        output.write_bytes(text.encode(errors="replace"))
    except OSError as error:
        raise TrainwatchError(f"cannot write {output}: {error.strerror}", "Name another file with -o") from None
