"""Copies one channel of the job's output to where it was going, then to the analyser. Run as a script.

The analyser can never hold up the job: what it does not take in time is dropped, all but the tail.
"""

import fcntl
import os
import select
import sys
import time
from collections import deque

sys.path.append(os.path.dirname(os.path.dirname(os.getcwd())))  # the script runs isolated, in its own folder
from trainwatch.job.keyboard import Keyboard

CHUNK_BYTES = 1 << 16
TAIL_BYTES = 1 << 16
TERMINAL_HOLDS_BYTES = 1 << 17
RETRY_S = 0.05


class Relay:
    def __init__(self, source: int, target: int, tap: int, keyboard: Keyboard | None) -> None:
        self.source, self.target, self.tap = source, target, tap
        self.keyboard = keyboard
        self.owed: deque[bytes] = deque()
        self.owed_bytes, self.has_gap, self.retry_at = 0, False, 0.0

    def run(self, job_alive: int, drained: int) -> None:
        """Returns when all writers, or the reader, have gone. Once `job_alive` closes, catches up and says so."""
        events = select.poll()
        events.register(self.source, select.POLLIN)
        events.register(self.target, 0)  # errors only
        events.register(job_alive, select.POLLIN)
        while True:
            waits_s = [RETRY_S] if self.owed else []
            waits_s += [self.keyboard.check_every_s] if self.keyboard else []
            ready = dict(events.poll(1000 * min(waits_s) if waits_s else None))
            if self.keyboard:
                self.keyboard.copy_modes()
                self.keyboard.copy_keys()
            if self.target in ready or (self.source in ready and not self.copy()):
                self.pay_last()
                return
            if job_alive in ready:
                events.unregister(job_alive)
                self.catch_up()
                self.keyboard = None  # the terminal is the shell's again
                self.pay_last()
                os.close(drained)
            if self.owed and not ready:
                self.pay()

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
        """In a flood the tap is nearly always full, and this must then cost nothing."""
        self.owed.append(chunk)
        self.owed_bytes += len(chunk)
        while self.owed_bytes - len(self.owed[0]) >= TAIL_BYTES:
            self.owed_bytes -= len(self.owed.popleft())
            self.has_gap = True
        if time.monotonic() >= self.retry_at:
            self.pay()

    def pay(self) -> None:
        owed = b"".join(self.owed)
        if self.has_gap:  # whole lines only: half of a secret would not be recognised as one
            owed = b"\0\n" + owed.partition(b"\n")[2]
        try:
            owed = owed[os.write(self.tap, owed) :]
        except BlockingIOError:
            pass
        except OSError:
            owed = b""
        self.owed, self.owed_bytes, self.has_gap = deque([owed] if owed else []), len(owed), False
        self.retry_at = time.monotonic() + RETRY_S if owed else 0.0

    def pay_last(self) -> None:
        """The job's last words explain its end, so the tap has kept room for them."""
        if self.owed:
            try:
                fcntl.fcntl(self.tap, fcntl.F_SETPIPE_SZ, 2 * fcntl.fcntl(self.tap, fcntl.F_GETPIPE_SZ))
            except OSError:
                pass
            self.pay()


if __name__ == "__main__":
    try:
        with open("/proc/self/comm", "w") as comm:
            comm.write("output-relay")
    except OSError:
        pass
    source, target, tap, job_alive, drained, job, *terminal = map(int, sys.argv[1:])
    Relay(source, target, tap, Keyboard(source, target, job, *terminal) if terminal else None).run(job_alive, drained)
