"""Hands the probe on to the Pythons that this one starts, where the job has no PYTHONPATH to carry it.

Only they get the variable, and their probe takes it out again. A shell or any other child finds it unset, as it would
bare. The syntax is that of Python 3.6.
"""

import os
import sys

MYPY = False
if MYPY:
    from typing import Any  # noqa: F401

    probe = None  # type: Any

_encode = os.fsencode
_THIS_PYTHON = _encode(sys.executable)
_ENVIRONMENT_AT = 5  # This is the place of the environment among the arguments of _posixsubprocess.fork_exec.


def lend_to_children():
    # type: () -> None
    """Wraps the two calls through which subprocess and multiprocessing start every program."""
    import _posixsubprocess

    probe.must_lend_to_children = False
    fork_exec = _posixsubprocess.fork_exec  # type: Any
    posix_spawn = getattr(os, "posix_spawn", None)  # type: Any

    def fork_exec_with_probe(*arguments):
        # type: (*Any) -> Any
        environment = arguments[_ENVIRONMENT_AT]
        entries = _with_probe(arguments[0], environment) or environment
        return fork_exec(*arguments[:_ENVIRONMENT_AT], entries, *arguments[_ENVIRONMENT_AT + 1 :])

    def posix_spawn_with_probe(path, words, environment, **options):
        # type: (Any, Any, Any, **Any) -> Any
        entries = _with_probe(words, environment)
        return posix_spawn(path, words, dict(entry.split(b"=", 1) for entry in entries) or environment, **options)

    _posixsubprocess.fork_exec = fork_exec_with_probe  # type: ignore[assignment,unused-ignore]
    if posix_spawn:
        os.posix_spawn = posix_spawn_with_probe  # type: ignore[assignment,unused-ignore]


def _with_probe(words, environment):
    # type: (Any, Any) -> Any
    """Returns the child's environment as a list of NAME=VALUE, or an empty list if it is to stay as it is."""
    try:
        words = [_encode(word) for word in words]
        if words[0] != _THIS_PYTHON or _leaves_out_the_probe(words[1:]):
            return []
        if environment is None:
            environment = _inherited_environment()
        elif hasattr(environment, "items"):
            environment = [_encode(name) + b"=" + _encode(value) for name, value in environment.items()]
        variables = dict(entry.split(b"=", 1) for entry in environment if b"=" in entry)
        if variables.get(b"PYTHONPATH") or b"TRAINWATCH_PROBE" not in variables:
            return []
        # The slash tells the child's probe that the variable was empty, and not unset.
        variables[b"PYTHONPATH"] = _encode(probe.HERE + "/" if b"PYTHONPATH" in variables else probe.HERE)
        return [b"=".join(variable) for variable in variables.items()]
    except Exception:
        if probe.is_jobs_exception():
            raise
        return []


def _leaves_out_the_probe(words):
    # type: (Any) -> bool
    """Decides whether -I, -E or -S is among the interpreter's own options."""
    for word in words:
        if word in (b"-c", b"-m") or not word.startswith(b"-"):
            break
        if not word.startswith((b"-W", b"-X")) and set(word) & set(b"IES"):
            return True
    return False


def _inherited_environment():
    # type: () -> Any
    """Returns the C library's list of variables, since os.environ lacks those that compiled code has set."""
    import ctypes

    environ = ctypes.POINTER(ctypes.c_char_p).in_dll(ctypes.CDLL(None), "environ")  # type: Any
    entries = []  # type: Any
    while environ[len(entries)] is not None:
        entries.append(environ[len(entries)])
    return entries
