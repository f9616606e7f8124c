"""Starts trainwatch's own processes beside the job. Each inherits front's blocked signals."""

import ctypes
import os
import sys
from collections.abc import Callable

from trainwatch.job.spawn import name_this_process
from trainwatch.job.statuses import TRAINWATCH_FAILED

_USUAL_MAX_FDS = 1024  # Without /proc, descriptors are tried up to the usual `ulimit -n`.


def start_program(arguments: list[str], keep: list[int]) -> int:
    """Starts a program in a session of its own, with the descriptors in `keep`, and returns its pid."""

    def execute() -> None:
        for fd in keep:
            os.set_inheritable(fd, True)
        # glibc would otherwise give threads their own heaps, which take more memory.
        os.execve(arguments[0], arguments, {**os.environ, "MALLOC_ARENA_MAX": "1"})

    return _fork(execute, keep, group=None)


def start_function(name: str, function: Callable[[], None], keep: list[int], group: int | None) -> int:
    """Runs the function in a copy of front, which takes less memory than a new interpreter. Returns its pid.

    It is in that process group, or with None in a session of its own. Its command line has no "trainwatch" in it, so
    killing trainwatch by name leaves the output flowing. It does have "python": `pkill -f python` reaches front and the
    job, and only the witness can tell front not to pass that signal on.
    """

    def run() -> None:
        name_this_process(name)
        _set_command_line(os.path.basename(os.path.realpath(sys.executable)), name)
        os.chdir("/")
        function()

    return _fork(run, keep, group)


def open_fds() -> list[int]:
    """Returns the numbers of this process's descriptors, and perhaps some that are not open."""
    try:
        return [int(name) for name in os.listdir("/proc/self/fd")]
    except OSError:
        return list(range(_USUAL_MAX_FDS))


def _fork(function: Callable[[], None], keep: list[int], group: int | None) -> int:
    if pid := os.fork():
        return pid
    try:
        if group is None:
            os.setsid()
        elif group != os.getpgrp():
            os.setpgid(0, group)
        _close_all_but(keep)
        function()
        os._exit(0)
    finally:
        os._exit(TRAINWATCH_FAILED)


def _close_all_but(keep: list[int]) -> None:
    devnull = os.open(os.devnull, os.O_RDWR)
    for standard in {0, 1, 2} - set(keep):
        os.dup2(devnull, standard)
    for fd in set(open_fds()) - {0, 1, 2, *keep}:
        os.closerange(fd, fd + 1)  # Unlike close(), this ignores a number that is not open.


def _set_command_line(*words: str) -> None:
    """Overwrites the arguments where the kernel put them, which is where /proc reads them from."""
    start = ctypes.c_void_p.in_dll(ctypes.CDLL(None), "program_invocation_name")
    size = sum(len(os.fsencode(argument)) + 1 for argument in sys.orig_argv)
    ctypes.memmove(start, os.fsencode("\0".join(words)).ljust(size, b"\0"), size)
