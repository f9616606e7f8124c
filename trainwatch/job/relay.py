"""Copies one channel of the job's output to where it was going, then to the analyser.

The analyser can never hold up the job: what it does not take in time is dropped, all but the tail.
"""

import fcntl
import os
import select
import time
from collections import deque

from trainwatch.job.keyboard import Keyboard

CHUNK_BYTES = 1 << 16  # This is all that a pipe holds by default.
TAIL_BYTES = 1 << 16  # At least this much of the latest output is kept for the analyser: enough for a traceback.
TERMINAL_HOLDS_BYTES = 1 << 17  # A pseudo-terminal cannot be asked for its capacity, so this is a generous bound.
RETRY_S = 0.05  # A full tap is not tried again sooner, so that a flood costs few extra writes.
GAP_MARK = b"\0\n"  # This tells the analyser that output was dropped here.


class Relay:
    """Copies from `source` to `target`, and keeps a backlog of what the tap to the analyser has not yet taken."""

    def __init__(self, source: int, target: int, tap: int, keyboard: Keyboard | None) -> None:
        self.source = source
        self.target = target
        self.tap = tap
        self.keyboard = keyboard
        self.backlog: deque[bytes] = deque()
        self.backlog_bytes = 0
        self.has_gap = False
        self.retry_at = 0.0

    def run(self, job_alive: int, drained: int) -> None:
        """Copies until all writers, or the reader, have gone. Once `job_alive` closes, it catches up and says so."""
        events = select.poll()
        events.register(self.source, select.POLLIN)
        events.register(self.target, 0)  # Only errors are reported, as when the reader has gone.
        events.register(job_alive, select.POLLIN)
        while True:
            ready = dict(events.poll(self.poll_timeout_ms()))
            if self.keyboard:
                self.keyboard.copy_modes()
                self.keyboard.copy_keys()
            if self.target in ready or (self.source in ready and not self.copy()):
                self.send_last_backlog()
                return
            if job_alive in ready:
                events.unregister(job_alive)
                self.catch_up()
                self.keyboard = None  # The terminal is the shell's again.
                self.send_last_backlog()
                os.close(drained)
            if self.backlog and not ready:
                self.send_backlog()

    def poll_timeout_ms(self) -> float | None:
        waits_s = [RETRY_S] if self.backlog else []
        if self.keyboard:
            waits_s.append(self.keyboard.check_every_s)
        return 1000 * min(waits_s) if waits_s else None

    def catch_up(self) -> None:
        """Copies no more than the channel holds, since a daemon that the job left behind may write for ever."""
        left = TERMINAL_HOLDS_BYTES if os.isatty(self.source) else fcntl.fcntl(self.source, fcntl.F_GETPIPE_SZ)
        while left > 0 and select.select([self.source], [], [], 0)[0]:
            copied = self.copy()
            if not copied:
                return
            left -= copied

    def copy(self) -> int:
        """Copies one chunk and returns its length, or 0 if either end has gone."""
        try:
            chunk = os.read(self.source, CHUNK_BYTES)
            rest = memoryview(chunk)
            while rest:
                try:
                    rest = rest[os.write(self.target, rest) :]
                except BlockingIOError:  # Another program made the shared terminal or pipe non-blocking.
                    select.select([], [self.target], [])
        except OSError:
            return 0
        self.queue_for_analyser(chunk)
        return len(chunk)

    def queue_for_analyser(self, chunk: bytes) -> None:
        """Adds a chunk to the backlog. In a flood the tap is nearly always full, and this must then cost nothing."""
        self.backlog.append(chunk)
        self.backlog_bytes += len(chunk)
        while self.backlog_bytes - len(self.backlog[0]) >= TAIL_BYTES:
            self.backlog_bytes -= len(self.backlog.popleft())
            self.has_gap = True
        if time.monotonic() >= self.retry_at:
            self.send_backlog()

    def send_backlog(self) -> None:
        """Writes as much of the backlog as the tap takes without blocking."""
        backlog = b"".join(self.backlog)
        if self.has_gap:  # Only whole lines are sent, since half of a secret would not be recognised as one.
            backlog = GAP_MARK + backlog.partition(b"\n")[2]
        try:
            backlog = backlog[os.write(self.tap, backlog) :]
        except BlockingIOError:
            pass
        except OSError:
            backlog = b""
        self.backlog = deque([backlog] if backlog else [])
        self.backlog_bytes = len(backlog)
        self.has_gap = False
        self.retry_at = time.monotonic() + RETRY_S if backlog else 0.0

    def send_last_backlog(self) -> None:
        """Doubles the tap's size first, since the job's last lines explain its end and must get through."""
        if self.backlog:
            try:
                fcntl.fcntl(self.tap, fcntl.F_SETPIPE_SZ, 2 * fcntl.fcntl(self.tap, fcntl.F_GETPIPE_SZ))
            except OSError:
                pass
            self.send_backlog()
