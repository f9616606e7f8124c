"""Defines `trainwatch run`."""

import contextlib
import itertools
import os
from typing import Any

import click
import msgspec
from msgspec.structs import replace

from trainwatch.cli.options import examples, require_linux, watching_options
from trainwatch.config.settings import Settings
from trainwatch.model.errors import TrainwatchError
from trainwatch.parse.commands import program, script_path

# Tracing slows the job and idles its GPU, so these would be about trainwatch itself.
_MUTED_WHILE_TRACING = ("slowdown", "bottleneck", "gpu_idle")


@click.command(
    short_help="Start a job and watch it.",
    context_settings={"allow_interspersed_args": False},
    epilog=examples(
        "run -- python train.py",
        "run --on stall=restart --notify ntfy://my-topic -- python train.py",
        "run -- torchrun --nproc-per-node=8 train.py",
    ),
)
@watching_options
@click.option(
    "--no-probe",
    is_flag=True,
    help="Load no code into the job's Python. Optimizer steps are then not counted, and a native crash leaves no stack"
    " dump.",
)
@click.option(
    "--no-relay",
    is_flag=True,
    help="Let the job write directly to its terminal or pipe. trainwatch then cannot read steps and losses there.",
)
@click.option(
    "--trace-nan",
    is_flag=True,
    help="Check every operator, to name the one that makes the first NaN. This slows the job, and turns off"
    " torch.compile and tf.function.",
)
@click.argument("command", nargs=-1, type=click.UNPROCESSED, metavar="-- COMMAND...")
def run(command: tuple[str, ...], no_probe: bool, no_relay: bool, trace_nan: bool, **option_values: Any) -> None:
    """Start a job and watch it.

    The exit status is the job's own, or 124 if trainwatch stopped the job, or 125 if trainwatch failed before the job
    started.
    """
    require_linux()
    from trainwatch.cli.begin import WatchOptions, begin
    from trainwatch.job import planner
    from trainwatch.job.command import check_command

    options = WatchOptions(**option_values)
    settings = options.settings()
    if trace_nan or settings.probe.trace_nan:
        if no_probe:
            name = "--trace-nan" if trace_nan else "probe.trace_nan"
            raise TrainwatchError(f"{name} needs the probe", "Leave out --no-probe")
        settings = _for_tracing(settings)
    check_command(command)
    detail = ""
    if no_probe:
        detail = " without the probe (no count of optimizer steps, no stack dump on a crash)"
    elif settings.probe.trace_nan:
        detail = " and tracing NaNs (the job is slower, and torch.compile and tf.function are off)"
    spec = begin(list(map(_as_utf8, command)), _as_utf8(_name_of(command)), settings, options, os.environ, detail)
    spec.probe = not no_probe
    # If stdout or stderr is a log file, what it holds now is from before this job.
    for fd in (1, 2):
        with contextlib.suppress(OSError):
            output = os.fstat(fd)
            spec.output_sizes[output.st_ino] = output.st_size
    probe_options = [option for option in ("tensors", "trace_nan") if getattr(settings.probe, option)]
    planner.hand_over(
        list(command),
        probe_options=None if no_probe else probe_options,
        relay=not no_relay,
        restarts="restart" in settings.on.values(),
        spec=msgspec.msgpack.encode(spec),
    )


def _name_of(command: tuple[str, ...]) -> str:
    """Returns the job's script, or else its program. Secrets are not hidden yet, so it must be a file or a module."""
    word = script_path(command)
    is_module = ("-m", word) in itertools.pairwise(command)
    return os.path.basename(word) if is_module or os.path.exists(word) else program(command)


def _for_tracing(settings: Settings) -> Settings:
    probe = replace(settings.probe, tensors=True, trace_nan=True)
    return replace(settings, probe=probe, mute=tuple(dict.fromkeys((*settings.mute, *_MUTED_WHILE_TRACING))))


def _as_utf8(word: str) -> str:
    """Replaces the bytes of an argument that are not UTF-8, which msgpack and JSON cannot hold."""
    return os.fsencode(word).decode(errors="replace")
