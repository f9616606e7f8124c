"""Checks that the job's command can be run."""

import os
import re
from collections.abc import Sequence

from trainwatch.job.statuses import NOT_EXECUTABLE, NOT_FOUND
from trainwatch.model.errors import TrainwatchError


def check_command(command: Sequence[str]) -> None:
    """Raises TrainwatchError, with a hint and a shell's exit status, unless the command can be run."""
    if not command:
        raise TrainwatchError("there is no command to run", "Put it after --, as in: trainwatch run -- python train.py")
    program = command[0]
    paths = [program] if "/" in program else [os.path.join(folder, program) for folder in os.get_exec_path()]
    existing = [path for path in paths if os.path.isfile(path) or ("/" in program and os.path.exists(path))]
    if any(os.path.isfile(path) and os.access(path, os.X_OK) for path in existing):
        return
    if assignment := re.match(r"([A-Za-z_]\w*)=", program):
        variable = assignment[1]
        hint = f"Put it first: {variable}=... trainwatch run -- COMMAND"
        raise TrainwatchError(f"{variable}=... sets a variable, and is not a command", hint, NOT_FOUND)
    hint = _how_to_run(program, existing)
    if existing:
        raise TrainwatchError(f"{program}: not executable", hint, NOT_EXECUTABLE)
    raise TrainwatchError(f"{program}: command not found", hint, NOT_FOUND)


def _how_to_run(program: str, existing: list[str]) -> str:
    if program.endswith(".py"):
        return f"Run it with Python: trainwatch run -- python {program}"
    if " " in program:
        return "Remove the quotes, or use a shell: trainwatch run -- sh -c '...'"
    if existing:
        return f"If it is a program, make it executable: chmod +x {existing[0]}"
    return "Check the spelling, and that the right environment is activated"
