"""Copies one channel of the job's output to where it was going, then to the analyser. Run as a script.

The analyser can never hold up the job: what it does not take in time is dropped, all but the tail.
"""

import fcntl
import os
import select
import sys

CHUNK_BYTES = 1 << 16
TAIL_BYTES = 1 << 16
TERMINAL_HOLDS_BYTES = 1 << 17


class Relay:
    def __init__(self, source: int, target: int, tap: int) -> None:
        self.source, self.target, self.tap = source, target, tap
        self.owed = b""

    def run(self, job_alive: int, drained: int) -> None:
        """Returns when all writers, or the reader, have gone. Once `job_alive` closes, catches up and says so."""
        events = select.poll()
        events.register(self.source, select.POLLIN)
        events.register(self.target, 0)  # errors only
        events.register(job_alive, select.POLLIN)
        while True:
            ready = dict(events.poll(50 if self.owed else None))
            if self.target in ready or (self.source in ready and not self.copy()):
                return
            if job_alive in ready:
                events.unregister(job_alive)
                self.catch_up()
                os.close(drained)
            if self.owed:
                self.offer(b"")

    def catch_up(self) -> None:
        """No more than the channel holds: a daemon that the job left behind may write for ever."""
        left = TERMINAL_HOLDS_BYTES if os.isatty(self.source) else fcntl.fcntl(self.source, fcntl.F_GETPIPE_SZ)
        while left > 0 and select.select([self.source], [], [], 0)[0] and (copied := self.copy()):
            left -= copied

    def copy(self) -> int:
        try:
            chunk = os.read(self.source, CHUNK_BYTES)
            rest = memoryview(chunk)
            while rest:
                try:
                    rest = rest[os.write(self.target, rest) :]
                except BlockingIOError:  # another program made the shared terminal or pipe non-blocking
                    select.select([], [self.target], [])
        except OSError:
            return 0
        self.offer(chunk)
        return len(chunk)

    def offer(self, chunk: bytes) -> None:
        owed = self.owed + chunk
        try:
            owed = owed[os.write(self.tap, owed) :]
        except BlockingIOError:
            pass
        except OSError:
            owed = b""
        if len(owed) > TAIL_BYTES:
            # Whole lines only: half of a secret would not be recognised as one.
            owed = b"\0\n" + owed[-TAIL_BYTES:].partition(b"\n")[2]
        self.owed = owed


if __name__ == "__main__":
    try:
        with open("/proc/self/comm", "w") as comm:
            comm.write("output-relay")
    except OSError:
        pass
    source, target, tap, job_alive, drained = map(int, sys.argv[1:])
    Relay(source, target, tap).run(job_alive, drained)
