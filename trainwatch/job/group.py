"""On a terminal the job leads a process group of its own, as it would bare.

The shell knows only front's group, and the terminal serves one group at a time. So signals and the terminal are passed
between the two: `kill %1` and `fg` go to the job, and Ctrl-C and Ctrl-Z go to the rest of the pipeline. Front's own
group is always named as 0: in a container its number is 1, and to kill() that would mean every process.
"""

import os
import select
import signal
import time

from trainwatch.ecosystem.startup_names import DEPUTY
from trainwatch.job import deputy
from trainwatch.job.helpers import start_function
from trainwatch.job.signals import STOPS
from trainwatch.job.spawn import pass_terminal

TERMINAL = 0  # This is the sender's pid in a signal that the kernel sent for the terminal.
SENDER_MAY_LAG_S = 0.05  # A manager may signal each pid in turn, so the job's copy can come after front's.
DEPUTY_MAY_TAKE_S = 1.0  # Front waits this long for a report, and a report this recent is of the same signal.
_SIGNALS_REMEMBERED = 100  # This bounds memory where new senders keep signalling the job.
_READ_BYTES = 1 << 16  # This is all that a pipe holds by default, so no report is cut in two.
_WANTS_TERMINAL = (signal.SIGTTIN, signal.SIGTTOU)

Signal = tuple[int, int]  # It holds the signal's number and the sender's pid.


def terminal_to_share() -> int | None:
    """Opens the controlling terminal, if the bare job would have led a process group on it."""
    try:
        return os.open("/dev/tty", os.O_RDWR | os.O_NONBLOCK) if os.getpgrp() == os.getpid() else None
    except OSError:
        return None


class OwnGroup:
    """Connects the job's own process group to front's. The deputy in it reports the signals that it gets."""

    def __init__(self, job: int, terminal: int) -> None:
        self.deputy: int | None = None
        self._job = job
        self._terminal = terminal
        self._reports, self._their_reports = os.pipe()
        self._unread: list[Signal] = []
        self._came_at: dict[Signal, float] = {}

    def start_deputy(self, witness: int) -> int:
        reports, front = self._their_reports, os.getpid()
        self.deputy = start_function(DEPUTY, lambda: deputy.main(reports, front, witness), [reports], self._job)
        return self.deputy

    def end_deputy(self) -> None:
        if self.deputy:
            os.kill(self.deputy, signal.SIGKILL)

    def take_signals(self) -> list[Signal]:
        """Returns the signals that the job's group has got since the last call, from anyone but front."""
        self._read_reports(0.0)
        signals, self._unread = self._unread, []
        return signals

    def pass_to_job(self, number: int, sender: int) -> None:
        """Passes on a signal that was sent to front's whole group, unless its sender signalled the job's too."""
        if number == signal.SIGCONT:
            self.resume()
            return
        self._read_reports(SENDER_MAY_LAG_S)
        came_at = self._came_at.pop((number, sender), None)
        if came_at is None or time.monotonic() - came_at > DEPUTY_MAY_TAKE_S:
            os.killpg(self._job, number)

    def pass_to_pipeline(self, number: int, sender: int) -> None:
        """Passes on a signal from the terminal. A stop is not passed on until the job itself has stopped."""
        if sender == TERMINAL and number not in STOPS:
            os.killpg(0, number)

    def resume(self) -> None:
        """Continues the job after `fg` or `bg`, and after `fg` gives it the terminal."""
        pass_terminal(self._terminal, holder=os.getpgrp(), to=self._job)
        self._continue(self._job)

    def gets_terminal_for(self, number: int, sender: int) -> bool:
        """Gives the job the terminal if it asks while front's group has it, as after `fg` of a running job."""
        is_wanted = number in _WANTS_TERMINAL and sender == TERMINAL
        return is_wanted and self._hand_over(holder=os.getpgrp(), to=self._job)

    def lends_terminal_for(self, number: int, sender: int) -> bool:
        """Gives front's group the terminal if a program of the pipeline asks while the job has it, as `less` does."""
        is_wanted = number in _WANTS_TERMINAL and sender == TERMINAL
        return is_wanted and self._hand_over(holder=self._job, to=os.getpgrp())

    def close(self) -> list[Signal]:
        """Takes the terminal back from a job that has ended, and returns the last signals, which may have ended it."""
        pass_terminal(self._terminal, holder=self._job, to=os.getpgrp())
        os.close(self._their_reports)
        if self.deputy:
            os.kill(self.deputy, signal.SIGRTMAX)  # Of pending signals the highest is delivered last.
            while self._read_reports(DEPUTY_MAY_TAKE_S):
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

    def _read_reports(self, timeout_s: float) -> bool:
        """Takes in what the deputy has reported, and returns whether there was anything."""
        is_readable = select.select([self._reports], [], [], timeout_s)[0]
        data = os.read(self._reports, _READ_BYTES) if is_readable else b""
        for line in data.splitlines():
            number, sender = map(int, line.split())
            self._unread.append((number, sender))
            self._came_at[number, sender] = time.monotonic()
        if len(self._came_at) > _SIGNALS_REMEMBERED:
            del self._came_at[next(iter(self._came_at))]
        return bool(data)
