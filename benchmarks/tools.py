"""Runs a job under each of the tools that are compared."""

import contextlib
import os
import shlex
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path

import psutil

TOOLS = ("trainwatch", "psrecord", "W&B", "TraceML")
JOB = str(Path(__file__).with_name("job.py"))


def command_for(tool: str, script: Sequence[str], ranks: int = 1) -> list[str]:
    """Returns the command that runs the script under the tool. An unknown tool, such as "bare", adds nothing."""
    if tool == "TraceML":  # It always starts torchrun itself.
        return ["traceml", "run", "--nproc-per-node", str(ranks), script[0], "--args", *script[1:]]
    launcher = ["torchrun", "--standalone", f"--nproc-per-node={ranks}"] if ranks > 1 else [sys.executable]
    bare = [*launcher, *script]
    if tool == "psrecord":
        return ["psrecord", "--include-children", "--interval", "2", "--log", "psrecord.txt", shlex.join(bare)]
    return ["trainwatch", "run", "--out", "run", "--", *bare] if tool == "trainwatch" else bare


@contextlib.contextmanager
def scratch() -> Iterator[Path]:
    with tempfile.TemporaryDirectory() as folder:
        yield Path(folder)


def environment_in(folder: Path) -> dict[str, str]:
    """Returns an environment without the user's settings, in which a tool's files stay in the folder."""
    kept = {name: value for name, value in os.environ.items() if not name.startswith(("PYTHON", "XDG_"))}
    return kept | {"HOME": str(folder), "OMP_NUM_THREADS": "1", "WANDB_ERROR_REPORTING": "false"}


@contextlib.contextmanager
def running(command: Sequence[str], folder: Path) -> Iterator[psutil.Popen]:
    """Runs a command with its output in a pipe that is read, as under a scheduler or `| tee`."""
    pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    process = psutil.Popen(command, cwd=folder, env=environment_in(folder), **pipes)
    with open(folder / "output.log", "wb") as log:
        reader = subprocess.Popen(["cat"], stdin=process.stdout, stdout=log)
    try:
        yield process
    finally:
        for member in [process, *process.children(recursive=True)] if process.poll() is None else []:
            with contextlib.suppress(psutil.Error):
                member.kill()
        process.wait()
        reader.kill()
        reader.wait()


def finish(command: Sequence[str], folder: Path) -> None:
    """Runs a command to its end, and exits if it fails."""
    with running(command, folder) as process:
        if process.wait(600):
            raise failure(command, folder)


def failure(command: Sequence[str], folder: Path) -> SystemExit:
    return SystemExit(f"{shlex.join(command)} failed:\n{(folder / 'output.log').read_text(errors='replace')[-3000:]}")
