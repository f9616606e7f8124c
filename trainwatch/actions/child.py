"""Runs a command that may hang or fail, for a limited time."""

import contextlib
import math
import os
import signal
import subprocess
from collections.abc import Mapping, Sequence

from trainwatch import memfd

OUTPUT_KEPT_BYTES = 4000  # This is enough for an error message or a short traceback.
_ALARM_MARGIN_S = 2  # The child's own alarm comes after the timeout, so that normally it is trainwatch that ends it.
_MAX_ALARM_S = 2**30  # signal.alarm takes a C int.
_KILL_TAKES_S = 1


def run_bounded(
    command: Sequence[str], stdin: bytes, timeout_s: float, variables: Mapping[str, str] | None = None
) -> tuple[int | None, str]:
    """Returns the command's exit status, or None if it ran out of time, and the end of its output. Raises OSError."""

    def prepare_child() -> None:
        # The watcher blocks signals, and the child would inherit that.
        signal.signal(signal.SIGALRM, signal.SIG_DFL)
        signal.pthread_sigmask(signal.SIG_SETMASK, [])
        # The alarm ends the child even if trainwatch is gone by then.
        signal.alarm(min(math.ceil(timeout_s) + _ALARM_MARGIN_S, _MAX_ALARM_S))

    # These are files and not pipes, since a process that the command leaves running would hold a pipe open.
    with open(memfd.create("input"), "w+b") as source, open(memfd.create("output"), "a+b") as output:
        os.pwrite(source.fileno(), stdin, 0)
        environment = {**os.environ, **(variables or {})}
        child = subprocess.Popen(
            command,
            stdin=source,
            stdout=output,
            stderr=output,
            env=environment,
            start_new_session=True,
            preexec_fn=prepare_child,
        )
        try:
            status: int | None = child.wait(timeout_s)
        except subprocess.TimeoutExpired:
            status = None
            with contextlib.suppress(OSError, subprocess.TimeoutExpired):
                os.killpg(child.pid, signal.SIGKILL)
                child.wait(_KILL_TAKES_S)
        start = max(0, os.fstat(output.fileno()).st_size - OUTPUT_KEPT_BYTES)
        return status, os.pread(output.fileno(), OUTPUT_KEPT_BYTES, start).decode(errors="replace")
