"""Runs something that may hang or fail, for a limited time."""

import contextlib
import math
import os
import signal
import subprocess
from collections.abc import Mapping, Sequence

from trainwatch import memfd

OUTPUT_KEPT_BYTES = 4000


def run_bounded(
    command: Sequence[str], given: bytes, timeout_s: float, variables: Mapping[str, str] | None = None
) -> tuple[int | None, str]:
    """Its status, None if it ran out of time, and the end of its output. `given` is its stdin. Raises OSError."""

    def as_a_shell_would() -> None:
        signal.signal(signal.SIGALRM, signal.SIG_DFL)
        signal.pthread_sigmask(signal.SIG_SETMASK, [])
        signal.alarm(min(math.ceil(timeout_s) + 2, 2**30))  # in case trainwatch is gone by then

    # Not pipes: something that it leaves running would hold them open.
    with open(memfd.create("input"), "w+b") as source, open(memfd.create("output"), "a+b") as output:
        os.pwrite(source.fileno(), given, 0)
        environment = {**os.environ, **(variables or {})}
        child = subprocess.Popen(
            command,
            stdin=source,
            stdout=output,
            stderr=output,
            env=environment,
            start_new_session=True,
            preexec_fn=as_a_shell_would,
        )
        try:
            status: int | None = child.wait(timeout_s)
        except subprocess.TimeoutExpired:
            status = None
            with contextlib.suppress(OSError, subprocess.TimeoutExpired):
                os.killpg(child.pid, signal.SIGKILL)
                child.wait(1)
        start = max(0, os.fstat(output.fileno()).st_size - OUTPUT_KEPT_BYTES)
        return status, os.pread(output.fileno(), OUTPUT_KEPT_BYTES, start).decode(errors="replace")
