"""Runs the user's --exec command, which gets an incident as a file and on stdin."""

import os
import re
import shutil
import subprocess
import tempfile
from collections.abc import Mapping
from pathlib import Path

from trainwatch.actions.child import run_bounded
from trainwatch.model import words
from trainwatch.model.errors import TrainwatchError

_SHELL_SYNTAX = re.compile(r"[$`|&;<>(){}\n#]")
_PLAIN_PROGRAM = re.compile(r"\w[\w./+-]*|[./][\w./+-]+")  # The shell would expand nothing in such a word.
_MAX_ERROR_CHARS = 200


def check(command: str) -> None:
    """Raises TrainwatchError if the command has a syntax error, or its program is missing. It runs nothing of it."""
    syntax = subprocess.run(["/bin/sh", "-n", "-c", command], capture_output=True, text=True, errors="replace")
    if syntax.returncode:
        reason = syntax.stderr.strip()[:_MAX_ERROR_CHARS]
        raise TrainwatchError(f"--exec contains no valid shell command ({reason})", "Check its quotes")
    program = "".join(command.split()[:1])
    if _PLAIN_PROGRAM.fullmatch(program) and not shutil.which(program) and not _is_shell_builtin(program):
        raise TrainwatchError(
            f"--exec: {program} was not found, or is not executable", "Check its path, or run chmod +x on it"
        )


def _is_shell_builtin(program: str) -> bool:
    return "/" not in program and subprocess.call(["/bin/sh", "-c", f"command -v {program} >/dev/null"]) == 0


def run(
    command: str, path: Path | None, data: bytes, variables: Mapping[str, str], timeout_s: float
) -> tuple[str | None, str]:
    """Runs the command, and returns what went wrong or None, and its output.

    Where the incident has no file, `data` is put in a temporary one. No text from the job is ever part of the command.
    """
    if path is None:
        with tempfile.NamedTemporaryFile(prefix="trainwatch-", suffix=".json") as copy:
            copy.write(data)
            copy.flush()
            return run(command, Path(copy.name), data, variables, timeout_s)
    file = os.path.abspath(path)
    # A simple command gets the file as its last argument. One with shell syntax uses "$1" where it wants to.
    script = command if _SHELL_SYNTAX.search(command) else f'{command} "$1"'
    status, output = run_bounded(
        ["/bin/sh", "-c", script, "sh", file], data, timeout_s, {**variables, "TRAINWATCH_INCIDENT": file}
    )
    if status is None:
        return f"did not finish within {words.duration(timeout_s)}, and was killed", output
    failure = words.ending(status) if status else None
    return failure, output
