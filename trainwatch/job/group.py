"""On a terminal the job leads a process group of its own, as it would bare.

The shell knows only front's group, and the terminal serves one group at a time. So signals and the terminal are passed
between the two: `kill %1` and `fg` go to the job, and Ctrl-C and Ctrl-Z go to the rest of the pipeline. Front's own
group is always named as 0: in a container its number is 1, and to kill() that would mean every process.
"""

import os
import select
import signal
import time

from trainwatch.job.signals import STOPS
from trainwatch.job.spawn import pass_terminal, start_script

TERMINAL = 0  # the sender of a signal that the kernel sent for the terminal
SENDER_MAY_LAG_S = 0.05  # a manager that signals each pid in turn
DEPUTY_MAY_TAKE_S = 1.0
_WANTS_TERMINAL = (signal.SIGTTIN, signal.SIGTTOU)

Signal = tuple[int, int]  # its number and its sender


def terminal_to_share() -> int | None:
    """The controlling terminal, if the bare job would have led a group on it."""
    try:
        return os.open("/dev/tty", os.O_RDWR | os.O_NONBLOCK) if os.getpgrp() == os.getpid() else None
    except OSError:
        return None


class OwnGroup:
    def __init__(self, job: int, terminal: int) -> None:
        self.deputy: int | None = None
        self._job, self._terminal = job, terminal
        self._reports, self._their_reports = os.pipe()
        self._unread: list[Signal] = []
        self._came_at: dict[Signal, float] = {}

    def start_deputy(self, witness: int) -> int:
        self.deputy = start_script("deputy.py", [self._their_reports], self._job, os.getpid(), witness)
        return self.deputy

    def end_deputy(self) -> None:
        if self.deputy:
            os.kill(self.deputy, signal.SIGKILL)

    def take_signals(self) -> list[Signal]:
        """Those that the job's group has got since the last call, from anyone but front."""
        self._read(0.0)
        signals, self._unread = self._unread, []
        return signals

    def pass_to_job(self, number: int, sender: int) -> None:
        """Takes a signal that was sent to front's whole group."""
        if number == signal.SIGCONT:
            self.resume()
            return
        self._read(SENDER_MAY_LAG_S)
        came_at = self._came_at.pop((number, sender), None)
        if came_at is None or time.monotonic() - came_at > DEPUTY_MAY_TAKE_S:
            os.killpg(self._job, number)

    def pass_to_pipeline(self, number: int, sender: int) -> None:
        """Takes a signal that came to the job's group. The pipeline is stopped only once the job has stopped."""
        if sender == TERMINAL and number not in STOPS:
            os.killpg(0, number)

    def resume(self) -> None:
        pass_terminal(self._terminal, holder=os.getpgrp(), to=self._job)
        self._continue(self._job)

    def gets_terminal_for(self, number: int, sender: int) -> bool:
        """The job wants the terminal while front's group has it, as after `fg` of a job that was running."""
        is_wanted = number in _WANTS_TERMINAL and sender == TERMINAL
        return is_wanted and self._hand_over(holder=os.getpgrp(), to=self._job)

    def lends_terminal_for(self, number: int, sender: int) -> bool:
        """Another program of the pipeline wants the terminal while the job has it, as in `| less`."""
        is_wanted = number in _WANTS_TERMINAL and sender == TERMINAL
        return is_wanted and self._hand_over(holder=self._job, to=os.getpgrp())

    def close(self) -> list[Signal]:
        """Takes the terminal back from a job that has ended, and returns the last signals, which may have ended it."""
        pass_terminal(self._terminal, holder=self._job, to=os.getpgrp())
        os.close(self._their_reports)
        if self.deputy:
            os.kill(self.deputy, signal.SIGRTMAX)  # of pending signals the highest comes last
            while self._read(DEPUTY_MAY_TAKE_S):
                continue
            self.end_deputy()
        return self.take_signals()

    def _hand_over(self, holder: int, to: int) -> bool:
        # Several processes may have asked at once, so the group may have the terminal already.
        has_it = pass_terminal(self._terminal, holder, to) or pass_terminal(self._terminal, to, to)
        if has_it:
            self._continue(to)
        return has_it

    def _continue(self, group: int) -> None:
        try:
            os.killpg(0 if group == os.getpgrp() else group, signal.SIGCONT)
        except OSError:
            pass

    def _read(self, timeout_s: float) -> bool:
        data = os.read(self._reports, 1 << 16) if select.select([self._reports], [], [], timeout_s)[0] else b""
        for line in data.splitlines():
            number, sender = map(int, line.split())
            self._unread.append((number, sender))
            self._came_at[number, sender] = time.monotonic()
        if len(self._came_at) > 100:
            del self._came_at[next(iter(self._came_at))]
        return bool(data)
