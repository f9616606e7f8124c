"""Does the probe's last work, as Python exits. The syntax is that of Python 3.6."""

import sys

MYPY = False
if MYPY:
    from typing import Any  # noqa: F401

    probe = None  # type: Any

_LINKS_WITH_ONE_THREAD = 3  # /proc/self/task has two links, and one more for each thread.


def run():
    # type: () -> None
    try:
        _describe_uncaught()
    finally:
        _leave_runtimes_their_handler()


def _describe_uncaught():
    # type: () -> None
    # After Ctrl-C an import could make Python forget to die of SIGINT, and so change the exit status.
    if isinstance(getattr(sys, "last_value", None), Exception):
        try:
            probe.load("trainwatch_failed_allocation").describe_uncaught(sys.last_value)
        finally:
            probe.load("trainwatch_uncaught").describe()


def _leave_runtimes_their_handler():
    # type: () -> None
    """Keeps Python from removing a runtime's handler along with ours, while that runtime's threads need it."""
    if probe.fault_dump_fd is not None and probe.real.stat("/proc/self/task").st_nlink > _LINKS_WITH_ONE_THREAD:
        probe.load("trainwatch_faults").disable_if_replaced()
