"""Defines `trainwatch profile`."""

import contextlib
import os
import signal
from pathlib import Path
from typing import TYPE_CHECKING

import click

from trainwatch.cli.job_argument import JOB, listing_choices
from trainwatch.cli.options import PATH, emit, examples, load_settings, require_linux, say, text_or_json_option
from trainwatch.model import codec, words
from trainwatch.model.errors import TrainwatchError
from trainwatch.parse.commands import script
from trainwatch.report.profile import render

if TYPE_CHECKING:
    from trainwatch.sensors.flame_graph import FlameGraph

DEFAULT_S = 20
SHORTEST_S, LONGEST_S = 4, 600  # Each of four profiles takes a second or more, and has a fixed number of samples.
HEAD_BYTES = 200  # This much of a flame graph includes our mark.
SIGNAL_STATUS_BASE = 128  # A shell reports a death by signal as this plus the signal's number.


@click.command(
    short_help="Show where a running job's time goes.",
    epilog=examples("profile", "profile train.py", "profile --seconds 60 --flamegraph flame.svg 4312"),
)
@click.option(
    "--seconds",
    type=click.IntRange(SHORTEST_S, LONGEST_S),
    default=DEFAULT_S,
    show_default=True,
    metavar="N",
    help="Profile for this long. It should cover several steps.",
)
@click.option("--flamegraph", type=PATH, metavar="FILE", help="Also write a flame graph to this SVG file.")
@text_or_json_option
@click.argument("job", type=JOB, required=False)
def profile(job: str | None, seconds: int, flamegraph: Path | None, form: str) -> None:
    """Show where a running job's time goes, by phase and line, and what one change would win most.

    JOB is a pid, a script's name, a project's folder or a run's folder. It need not be watched. The default is the one
    job there is. All ranks and workers on this machine are profiled, and none is paused.
    """
    require_linux()
    from trainwatch.parse.redact import redactor_for
    from trainwatch.sensors import procfs, programs
    from trainwatch.sensors.flame_graph import FlameGraph
    from trainwatch.sensors.pyspy import HOW_TO_INSTALL
    from trainwatch.watch.profile.session import Session
    from trainwatch.watch.profile.summary import summarize
    from trainwatch.watch.profile.target import target_named

    if flamegraph:
        _check_flame_graph_file(flamegraph)
    with listing_choices("profile"):
        target = target_named(job)
    settings, py_spy = load_settings(None, None, ()), programs.find_py_spy()
    if py_spy is None:
        raise TrainwatchError("py-spy was not found", HOW_TO_INSTALL)
    redactor = redactor_for(settings.notify, procfs.environment_of(target.pid))
    _exit_in_order_on_signals()
    with contextlib.ExitStack() as helpers:
        session = helpers.enter_context(contextlib.closing(Session(target, settings, redactor, py_spy)))
        session.prepare()
        name = script(session.history.started.command) or "the job"
        say(f"profiling {name} (pid {target.pid}) for {words.duration(seconds)}")
        graph = None
        if flamegraph:
            graph = helpers.enter_context(contextlib.closing(FlameGraph(py_spy, target.pid, seconds, redactor)))
        session.take_profiles(seconds)
        result = summarize(session.history, session.profiles)
        emit(codec.encode_pretty(result).decode() if form == "json" else render(result), is_prose=form == "text")
        if flamegraph and graph:
            _write_flame_graph(flamegraph, graph)


def _exit_in_order_on_signals() -> None:
    """py-spy runs in a session of its own, where no signal for this command reaches it."""

    def leave(number: int, _frame: object) -> None:
        raise SystemExit(SIGNAL_STATUS_BASE + number)

    for number in (signal.SIGTERM, signal.SIGHUP):
        if signal.getsignal(number) != signal.SIG_IGN:
            signal.signal(number, leave)


def _check_flame_graph_file(path: Path) -> None:
    """Raises unless the file can be written, and is new, empty or an earlier flame graph of ours."""
    from trainwatch.sensors.flame_graph import MARK

    hint = "Name another file with --flamegraph"
    if os.path.isdir(path) or not os.access(path if os.path.exists(path) else path.parent, os.W_OK):
        raise TrainwatchError(f"cannot write {path}", f"{hint}, in a folder that exists and is writable")
    if not os.path.isfile(path):
        return
    try:
        with open(path, "rb") as file:
            head = file.read(HEAD_BYTES)
    except OSError as error:
        raise TrainwatchError(f"cannot read {path}: {error.strerror}", hint) from None
    if head and not (head.startswith(b"<?xml") and MARK.encode() in head):
        message = f"--flamegraph {path} would overwrite a file that is not a flame graph from trainwatch"
        raise TrainwatchError(message, "Name another file, or delete this one first")


def _write_flame_graph(path: Path, graph: "FlameGraph") -> None:
    from trainwatch.sensors.pyspy import DumpFailed

    try:
        image = graph.image()
    except DumpFailed as failure:
        raise TrainwatchError(f"there is no flame graph: {failure}", "Try again while the job runs") from None
    _check_flame_graph_file(path)  # The user may have put something there meanwhile.
    try:
        path.write_bytes(image.encode(errors="replace"))
    except OSError as error:
        raise TrainwatchError(f"cannot write {path}: {error.strerror}", "Name another file with --flamegraph") from None
    say(f"wrote the flame graph to {path}")
