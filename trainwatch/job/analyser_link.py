"""Starts the analyser, and carries the lines that front and the analyser send each other.

Front writes:
    helper PID         this child of front's is not part of the job
    begin              all helpers have been named
    interrupt          the job got SIGINT
    terminate SENDER   the job got SIGTERM from a process of that name
    unwanted           a signal has asked the job to end
    exit STATUS        the job has ended
    hurry              the user does not want to wait for the analyser

The analyser writes:
    stop SECONDS       it is about to stop the job
    wait SECONDS       it needs that much longer to end
    restart SECONDS    it has written the next analyser's spec over its own
"""

import os

from trainwatch import memfd
from trainwatch.job import helpers, spawn

_READ_BYTES = 1 << 16  # This is all that a pipe holds by default, so no line is cut in two.


class AnalyserLink:
    """Holds front's side of the analyser. It never waits for the analyser, which may be frozen."""

    def __init__(self) -> None:
        self.pid: int | None = None
        self.is_stopped = False
        self._spec_fd = memfd.create("trainwatch-assignment")
        self._their_news, self._news = os.pipe()
        self._replies, self._their_replies = os.pipe()
        os.set_blocking(self._news, False)
        os.set_blocking(self._replies, False)

    def start(self, command: list[str], spec: bytes, job: int, probe_files: list[int], taps: list[int]) -> None:
        """Starts the analyser with the arguments that watch/analyser.py expects. A failure is only reported."""
        os.write(self._spec_fd, spec)
        link_fds = [os.dup(self._spec_fd), self._their_news, self._their_replies]
        # It gets copies of output files, since the job may have ended before it can ask where the job's output goes.
        files = [os.dup(fd) for fd in (1, 2) if os.path.isfile(f"/proc/self/fd/{fd}")]
        fd_lists = [",".join(map(str, fds)) for fds in (probe_files, taps, files)]
        arguments = [*command, str(job), *map(str, link_fds), *fd_lists]
        handed_over = [*link_fds, *taps, *files]
        try:
            self.pid = helpers.start_program(arguments, keep=[2, *handed_over, *probe_files])
        except OSError as error:
            spawn.say(f"the watcher could not start ({error.strerror}). The job keeps running, but is not watched")
        for fd in handed_over:
            os.close(fd)

    def send(self, line: str) -> None:
        """Sends a line, or drops it if the analyser has died or is not reading."""
        try:
            os.write(self._news, f"{line}\n".encode())
        except OSError:
            pass

    def read_replies(self) -> list[list[str]]:
        """Returns each new line as its word and its number of seconds."""
        try:
            return [line.split(" ", 1) for line in os.read(self._replies, _READ_BYTES).decode().splitlines()]
        except BlockingIOError:
            return []

    def next_spec(self) -> bytes:
        """Returns the spec that the analyser has left for the one that watches the restarted job."""
        return os.pread(self._spec_fd, os.fstat(self._spec_fd).st_size, 0)
