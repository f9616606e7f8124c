"""All that trainwatch adds to the job's environment, and the files in memory that the probe writes to."""

import os
import re

from trainwatch import memfd
from trainwatch.job.spawn import PACKAGE

# The layout is in probe/. What lies beyond the mapped part takes no memory until it is written.
MAPPED_BYTES = (1 << 18) + (1 << 12)
TABLE_BYTES = 1 << 21

_PYTHON = re.compile(rb"(?:python|pypy)[\d.]*[mtd]*")
# These run the command that follows them, and do not look at PYTHONPATH.
_WRAPPERS = b"env nice ionice nohup setsid stdbuf taskset numactl chrt time timeout flock unshare uv".split()


def add_probe(environment: dict[bytes, bytes], command: list[bytes]) -> tuple[int, int]:
    """Returns the table through which the probe and the watcher talk, and the file that takes fault dumps.

    A script can tell an unset PYTHONPATH from a set one, as in `${PYTHONPATH:-$PWD}`. So an unset one is only lent to
    a Python, whose probe takes it out again. Below a script, trainwatch.pth loads the probe where it is installed.
    """
    name = f"trainwatch-{os.urandom(4).hex()}"
    table, faults = memfd.create(f"{name}-table"), memfd.create(f"{name}-faults")
    # Allocated and sealed: writing to a mapping that has shrunk, or has no pages behind it, raises SIGBUS in the job.
    os.write(table, bytes(MAPPED_BYTES))
    try:
        os.ftruncate(table, TABLE_BYTES)
    except OSError:  # ulimit -f
        pass
    memfd.fix_size(table)
    folder = os.fsencode(os.path.join(PACKAGE, "probe"))
    environment[b"TRAINWATCH_PROBE"] = f"{os.getpid()}:{table}:{faults}:{name}:".encode() + folder
    if environment.get(b"PYTHONPATH"):
        environment[b"PYTHONPATH"] = folder + b":" + environment[b"PYTHONPATH"]
    elif _starts_python(command):
        # The slash tells the probe that it was empty, and not unset.
        environment[b"PYTHONPATH"] = folder + b"/" if b"PYTHONPATH" in environment else folder
    return table, faults


def _starts_python(command: list[bytes]) -> bool:
    """Whether the command is a Python that loads the probe, with no script of the user's before it."""
    if os.path.basename(command[0]) in (b"sh", b"bash") and command[1:2] == [b"-c"] and command[2:]:
        is_one_command = not re.search(rb"[;&|`(\n]|PYTHONPATH", command[2])
        return is_one_command and _starts_python(command[2].removeprefix(b"exec ").split() or [b""])
    words = command if os.path.basename(command[0]) in _WRAPPERS else command[:1]
    for index, word in enumerate(words):
        name, path = os.path.basename(word), _find_program(word)
        if path is None or name in _WRAPPERS:
            continue
        if _PYTHON.fullmatch(name):
            return not re.match(rb"(?:-\w+ )*-[a-zA-VYZ]*[IES]", b" ".join(command[index + 1 :]))
        try:
            with open(path, "rb") as file:
                first_line = file.readline(256)
        except OSError:
            return False
        return first_line.startswith(b"#!") and bool(_PYTHON.search(first_line))
    return False


def _find_program(word: bytes) -> bytes | None:
    """shutil.which would do, but its imports would stay in front's memory for the whole run."""
    paths = [word] if b"/" in word else [os.path.join(os.fsencode(folder), word) for folder in os.get_exec_path()]
    return next((path for path in paths if os.path.isfile(path) and os.access(path, os.X_OK)), None)
