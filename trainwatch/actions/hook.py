"""The user's command, which gets an incident as a file."""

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


def check(command: str) -> None:
    syntax = subprocess.run(["/bin/sh", "-n", "-c", command], capture_output=True, text=True, errors="replace")
    if syntax.returncode:
        raise TrainwatchError(f"--exec is no valid shell command ({syntax.stderr.strip()[:200]})", "Check its quotes")
    program = "".join(command.split()[:1])
    if re.fullmatch(r"\w[\w./+-]*|[./][\w./+-]+", program) and not shutil.which(program):
        is_builtin = "/" not in program and not subprocess.call(["/bin/sh", "-c", f"command -v {program} >/dev/null"])
        if not is_builtin:
            raise TrainwatchError(
                f"--exec: {program} is not found, or not executable", "Check its path, and chmod +x it"
            )


def run(
    command: str, path: Path | None, data: bytes, variables: Mapping[str, str], timeout_s: float
) -> tuple[str | None, str]:
    """What went wrong, if anything, and its output. Nothing of the job's text is ever part of the command."""
    if path is None:
        with tempfile.NamedTemporaryFile(prefix="trainwatch-", suffix=".json") as copy:
            copy.write(data)
            copy.flush()
            return run(command, Path(copy.name), data, variables, timeout_s)
    file = os.path.abspath(path)
    script = command if _SHELL_SYNTAX.search(command) else f'{command} "$1"'
    status, output = run_bounded(
        ["/bin/sh", "-c", script, "sh", file], data, timeout_s, {**variables, "TRAINWATCH_INCIDENT": file}
    )
    if status is None:
        return f"did not end in {words.duration(timeout_s)}, and was killed", output
    return words.ending(status) if status else None, output
