"""Tells the watcher that a check has failed, so that incidents can say what went unseen. The syntax is Python 3.6's."""

import os
import sys

MYPY = False
if MYPY:
    from typing import Any  # noqa: F401

    probe = None  # type: Any


def report():
    # type: () -> None
    """Sends the type of the current exception, and the last line of ours that it passed."""
    _, error, trace = sys.exc_info()
    place = ""
    while trace is not None:
        code = trace.tb_frame.f_code
        if code.co_filename.startswith(probe.HERE):
            place = "%s:%d" % (os.path.basename(code.co_filename), trace.tb_lineno)
        trace = trace.tb_next
    probe.try_to_send("check_failures", "%s at %s" % (type(error).__name__, place))
