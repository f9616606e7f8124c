"""Dispatches to the commands, and prints every error that the user can fix as one line."""

import importlib
import os
import re
import sys

import click

from trainwatch import __version__
from trainwatch.cli.options import ERROR_STATUS, examples, say
from trainwatch.job.statuses import TRAINWATCH_FAILED
from trainwatch.model.errors import TrainwatchError

# A shell reports a death by signal as 128 plus the signal's number.
SIGINT_STATUS = 130
SIGPIPE_STATUS = 141

# `--help` lists them in this order: watching a job, looking at its results, and then setting up.
COMMANDS = "run attach ps status profile report compare runs scan replay doctor config test-notify completion".split()

_URL = re.compile(r"([A-Za-z][\w+.-]*://)\S+")


class _LazyCommands(click.Group):
    """Imports a command only when it is used, so that a job waits only for what `run` needs."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return COMMANDS

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        # After a typo, click needs all the commands to suggest the nearest one.
        needed = [cmd_name] if cmd_name in COMMANDS else COMMANDS
        for name in needed:
            module = name.replace("-", "_")
            self.add_command(getattr(importlib.import_module(f"trainwatch.cli.{module}"), module))
        return super().get_command(ctx, cmd_name)


@click.group(
    cls=_LazyCommands,
    context_settings={"help_option_names": ["-h", "--help"]},
    epilog=examples("run -- python train.py", "attach 4312", "status --follow", "report -o report.html"),
)
@click.version_option(__version__, "--version", prog_name="trainwatch", message="%(prog)s %(version)s")
def trainwatch() -> None:
    """Watch a training job.

    When the job hangs, slows down, leaks memory or crashes, trainwatch reports an incident that names the process, the
    line and the cause.
    """


def main() -> None:
    """Runs the command in `sys.argv`, and exits with its status."""
    arguments = sys.argv[1:] or ["--help"]
    # Under `run`, 2 could be the job's own status.
    error_status = TRAINWATCH_FAILED if arguments[0] == "run" else ERROR_STATUS
    try:
        status = trainwatch.main(arguments, "trainwatch", standalone_mode=False) or 0
    except TrainwatchError as error:
        say(_without_urls(f"error: {error}", arguments))
        status = error.status or error_status
    except click.UsageError as error:
        say(_usage_error(error, arguments))
        status = error_status
    except click.Abort:
        status = SIGINT_STATUS
    # The last two cases skip Python's flush at exit, which would fail again.
    except BrokenPipeError:
        os._exit(SIGPIPE_STATUS)
    except OSError as error:
        say(f"error: {error.strerror or error}. Check the disk, and the limits that `ulimit -a` shows")
        os._exit(error_status)
    sys.exit(status)


def _usage_error(error: click.UsageError, arguments: list[str]) -> str:
    message = _without_urls(" ".join(error.format_message().split()), arguments)
    if not message.endswith((".", "?", ")")):
        message += "."
    command = error.ctx.command_path if error.ctx else "trainwatch"
    if command == "trainwatch" and not arguments[0].startswith("-"):
        return f"error: {message} To watch a job, use trainwatch run -- COMMAND. See trainwatch --help"
    return f"error: {message} See {command} --help"


def _without_urls(text: str, arguments: list[str]) -> str:
    """Hides each URL among the arguments, since a notification URL in the wrong place is still a secret."""
    # The longest goes first, in case one URL begins with another.
    for argument in sorted(arguments, key=len, reverse=True):
        if url := _URL.search(argument):
            text = text.replace(url[0], f"{url[1]}... (each URL needs its own --notify)")
    return text
