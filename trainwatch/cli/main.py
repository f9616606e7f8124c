"""The commands. Every error that the user can put right ends here as one line."""

import importlib
import os
import re
import sys

import click

from trainwatch import __version__
from trainwatch.cli.options import examples, say
from trainwatch.model.errors import TrainwatchError

ERROR = 2
ERROR_BEFORE_THE_JOB = 125  # under `run`, 2 could be the job's own
COMMANDS = "attach completion config doctor replay report run runs scan status test-notify"


class _Commands(click.Group):
    """Each is imported when it is asked for, so that a job waits only for what `run` needs."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return COMMANDS.split()

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        for name in [cmd_name] if cmd_name in COMMANDS.split() else COMMANDS.split():  # click suggests from these
            module = name.replace("-", "_")
            self.add_command(getattr(importlib.import_module(f"trainwatch.cli.{module}"), module))
        return super().get_command(ctx, cmd_name)


@click.group(
    cls=_Commands,
    context_settings={"help_option_names": ["-h", "--help"]},
    epilog=examples("run -- python train.py", "attach 4312", "status --follow", "report -o report.html"),
)
@click.version_option(__version__, "--version", prog_name="trainwatch", message="%(prog)s %(version)s")
def trainwatch() -> None:
    """Watch a training job, and name the process, the line and the cause when it stalls, slows, leaks or crashes."""


def _without_urls(text: str, arguments: list[str]) -> str:
    """A notification's URL in the wrong place is still a secret."""
    for match in filter(
        None, (re.search(r"([A-Za-z][\w+.-]*://)\S+", each) for each in sorted(arguments, key=len, reverse=True))
    ):
        text = text.replace(match[0], f"{match[1]}... (each URL needs its own --notify)")
    return text


def main() -> None:
    arguments = sys.argv[1:] or ["--help"]
    code = ERROR_BEFORE_THE_JOB if arguments[0] == "run" else ERROR
    try:
        code = trainwatch.main(arguments, "trainwatch", standalone_mode=False) or 0
    except TrainwatchError as error:
        say(_without_urls(f"error: {error}", arguments))
        code = error.status or code
    except click.UsageError as error:
        command = error.ctx.command_path if error.ctx else "trainwatch"
        hint = f"See {command} --help"
        if command == "trainwatch" and not arguments[0].startswith("-"):
            hint = "To watch a job: trainwatch run -- COMMAND. The rest: trainwatch --help"
        message = _without_urls(" ".join(error.format_message().split()), arguments)
        say(f"error: {message if message.endswith(('.', '?', ')')) else message + '.'} {hint}")
    except click.Abort:
        code = 130
    except BrokenPipeError:
        os._exit(141)
    except OSError as error:
        say(f"error: {error.strerror or error}. Check the disk, and the limits that `ulimit -a` shows")
        os._exit(code)  # a flush at exit would fail again
    sys.exit(code)
