"""Writes the probe's messages into the watcher's pipe. The syntax is that of Python 3.6."""

import json

MYPY = False
if MYPY:
    from typing import Any  # noqa: F401

    probe = None  # type: Any


def send(topic, content):
    # type: (str, Any) -> None
    # The first newline ends a message that was cut short because the pipe was full.
    line = "\n%s\n" % json.dumps([topic, probe.real.getpid(), content])
    try:
        # Opened for reading too, the pipe can never raise SIGPIPE.
        fd = probe.open_file_of_front(probe.messages_fd, probe.real.read_write | probe.real.without_waiting)
    except PermissionError:
        if probe.is_jobs_exception():
            raise
        probe.load("trainwatch_outbox").outbox.write(line.encode())
        return
    try:
        probe.real.write(fd, line.encode())
    finally:
        probe.real.close(fd)
