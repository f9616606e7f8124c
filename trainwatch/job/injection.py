"""Adds the probe to the job's environment, and makes the files in memory that the probe writes to."""

import fcntl
import os
import re

from trainwatch import memfd
from trainwatch.job.spawn import PACKAGE
from trainwatch.probe import trainwatch_layout as layout

_SHEBANG_MAX_BYTES = 256  # The kernel reads no more of a script's first line (BINPRM_BUF_SIZE in <linux/binfmts.h>).
_MESSAGES_BYTES = 1 << 18  # This holds what a talkative job sends between two samples. Beyond it, messages are lost.
_SET_PIPE_SIZE = 1031  # This is F_SETPIPE_SZ in <linux/fcntl.h>.
_PYTHON = re.compile(rb"(?:python|pypy)[\d.]*[mtd]*")
_IGNORES_PYTHONPATH = re.compile(rb"(?:-\w+ )*-[a-zA-VYZ]*[IES]")
# These run the command that follows them, and do not look at PYTHONPATH.
_WRAPPERS = b"env nice ionice nohup setsid stdbuf taskset numactl chrt time timeout flock unshare uv".split()


def add_probe(environment: dict[bytes, bytes], command: list[bytes], options: list[str]) -> tuple[int, int, int]:
    """Changes the environment, and returns the descriptors of the shared table, the fault dumps and the messages.

    A script can tell an unset PYTHONPATH from a set one, as in `${PYTHONPATH:-$PWD}`. So an unset one is only lent to
    a Python, whose probe takes it out again. Below a script, trainwatch.pth loads the probe where it is installed.
    """
    name = f"trainwatch-{os.urandom(4).hex()}"
    table = memfd.create(f"{name}-table")
    faults = memfd.create(f"{name}-faults")
    # The mapped part is allocated and the size is sealed. Writing to a mapping that has shrunk, or that has no pages
    # behind it, would raise SIGBUS in the job.
    os.write(table, bytes(layout.MAPPED_BYTES))
    try:
        os.ftruncate(table, layout.TABLE_BYTES)
    except OSError:  # `ulimit -f` forbids a file of this size.
        pass
    memfd.fix_size(table)
    messages = _pipe_for_messages()
    folder = os.fsencode(os.path.join(PACKAGE, "probe"))
    fields = f"{os.getpid()}:{table}:{faults},{messages},{'+'.join(options)}:{name}:"
    environment[b"TRAINWATCH_PROBE"] = fields.encode() + folder
    if environment.get(b"PYTHONPATH"):
        environment[b"PYTHONPATH"] = folder + b":" + environment[b"PYTHONPATH"]
    elif _starts_python(command):
        # The slash tells the probe that it was empty, and not unset.
        environment[b"PYTHONPATH"] = folder + b"/" if b"PYTHONPATH" in environment else folder
    return table, faults, messages


def _pipe_for_messages() -> int:
    """Returns only the end to read from. The probe opens the pipe through /proc, which lets it write."""
    read_end, write_end = os.pipe()
    os.close(write_end)
    try:
        fcntl.fcntl(read_end, _SET_PIPE_SIZE, _MESSAGES_BYTES)
    except OSError:  # The user's pipes have used up their quota, and this one keeps its size.
        pass
    return read_end


def _starts_python(command: list[bytes]) -> bool:
    """Decides whether the command is a Python that loads the probe, with no shell script of the user's before it."""
    if os.path.basename(command[0]) in (b"sh", b"bash") and command[1:2] == [b"-c"] and command[2:]:
        script = command[2]
        is_one_command = not re.search(rb"[;&|`(\n]|PYTHONPATH", script)
        return is_one_command and _starts_python(script.removeprefix(b"exec ").split() or [b""])
    words = command if os.path.basename(command[0]) in _WRAPPERS else command[:1]
    for index, word in enumerate(words):
        name = os.path.basename(word)
        path = _find_program(word)
        if path is None or name in _WRAPPERS:
            continue
        if _PYTHON.fullmatch(name):
            return not _ignores_pythonpath(command[index + 1 :])
        return _is_python_script(path)
    return False


def _ignores_pythonpath(arguments: list[bytes]) -> bool:
    """Decides whether Python's options include -I, -E or -S, with which it does not load the probe."""
    return bool(_IGNORES_PYTHONPATH.match(b" ".join(arguments)))


def _is_python_script(path: bytes) -> bool:
    try:
        with open(path, "rb") as file:
            first_line = file.readline(_SHEBANG_MAX_BYTES)
    except OSError:
        return False
    return first_line.startswith(b"#!") and bool(_PYTHON.search(first_line))


def _find_program(word: bytes) -> bytes | None:
    """Does what shutil.which does, whose imports would stay in front's memory for the whole run."""
    paths = [word] if b"/" in word else [os.path.join(os.fsencode(folder), word) for folder in os.get_exec_path()]
    return next((path for path in paths if os.path.isfile(path) and os.access(path, os.X_OK)), None)
