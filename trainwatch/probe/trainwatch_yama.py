"""Allows stack dumps where Yama lets only a process's ancestors trace it. The syntax is that of Python 2.7 and 3.6."""

import ctypes
import os

_PR_SET_PTRACER = 0x59616D61  # The value is from <linux/prctl.h>.


def allow_tracing_by(tracer_pid):
    # type: (int) -> None
    """Applies to this process and its forks, and to the descendants of the tracer."""
    prctl = ctypes.CDLL(None).prctl
    arguments = [ctypes.c_ulong(number) for number in (tracer_pid, 0, 0, 0)]

    def allow():
        # type: () -> None
        prctl(_PR_SET_PTRACER, *arguments)

    allow()
    # The permission does not survive a fork.
    if hasattr(os, "register_at_fork"):
        os.register_at_fork(after_in_child=allow)
        return
    real_fork = os.fork

    def fork():
        # type: () -> int
        pid = real_fork()
        if pid == 0:
            allow()
        return pid

    os.fork = fork
