"""trainwatch run"""

import contextlib
import os
from typing import Any

import click
import msgspec

from trainwatch.cli.options import Watching, examples, require_linux, watching_options
from trainwatch.parse.commands import script


@click.command(
    context_settings={"allow_interspersed_args": False},
    epilog=examples(
        "run -- python train.py",
        "run --on stall=restart --notify ntfy://my-topic -- python train.py",
        "run -- torchrun --nproc-per-node=8 train.py",
    ),
)
@watching_options
@click.option("--no-probe", is_flag=True, help="Load nothing into the job's Python.")
@click.option("--no-relay", is_flag=True, help="Leave the job's terminal or pipe alone, and unread.")
@click.argument("command", nargs=-1, type=click.UNPROCESSED, metavar="-- COMMAND...")
def run(command: tuple[str, ...], no_probe: bool, no_relay: bool, **options: Any) -> None:
    """Start a job and watch it."""
    require_linux()
    from trainwatch.cli.begin import begin, redactor_for
    from trainwatch.job.launch import become_front, check_command

    watching = Watching(**options)
    settings = watching.settings()
    check_command(command)
    redactor = redactor_for(settings, os.environ)
    shown = redactor.command([_as_text(word) for word in command])
    lost = " without the probe (no count of optimizer steps, no dump on a crash)" if no_probe else ""
    spec = begin(shown, settings, watching, os.environ, script(shown), lost)
    spec.probe, spec.secrets = not no_probe, tuple(map(_as_text, redactor.known))
    for fd in (1, 2):
        with contextlib.suppress(OSError):
            spec.output_sizes[os.fstat(fd).st_ino] = os.fstat(fd).st_size
    packed = msgspec.msgpack.encode(spec)
    become_front(
        command,
        probe=not no_probe,
        relay=not no_relay,
        restarts="restart" in settings.on.values(),
        analyser="trainwatch.watch.analyser",
        spec=packed,
    )


def _as_text(word: str) -> str:
    return os.fsencode(word).decode(errors="replace")
