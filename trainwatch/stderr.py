"""Writes our own lines to the stderr that we share with the job."""

import contextlib
import os


def write(data: bytes | memoryview) -> int:
    """Writes as os.write does, but always at the end if stderr is a file.

    The job may have opened the same file again, as `>>/dev/stderr` and `>log 2>log` do. What it has written that way
    lies past our position, and would be overwritten.
    """
    with contextlib.suppress(OSError):
        os.lseek(2, 0, os.SEEK_END)
    return os.write(2, data)
