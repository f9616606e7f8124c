"""Makes what the job writes to: a terminal for a terminal, a pipe for a pipe, and nothing for anything else."""

import fcntl
import os
import select
import stat
import termios

from trainwatch.ecosystem.startup_names import RELAY
from trainwatch.job.helpers import start_function
from trainwatch.job.keyboard import Keyboard
from trainwatch.job.relay import Relay

# This is half of what an ordinary user may ask for (fs.pipe-max-size in pipe(7)). The relay needs the rest at the end.
TAP_BYTES = 1 << 19
_WINSIZE_BYTES = 8  # struct winsize is four shorts.
# termios.tcgetattr returns a list that begins with the input, output, control and local flags.
_OUTPUT_FLAGS = 1
_FLAG_FIELDS = 4


class Channel:
    """Connects the job's stdout, its stderr or both to where they were going, the `targets`.

    The job writes to `job_end`. A relay reads `source`, writes to the first target, and puts a copy into a pipe to the
    analyser, the tap. Front keeps `source` open, so the job's writes go on succeeding while a relay is replaced.
    """

    def __init__(self, targets: list[int], keep_stdout: bool) -> None:
        self.targets = targets
        self._keep_stdout = keep_stdout
        self.is_terminal = os.isatty(targets[0])
        self.source, self.job_end = os.openpty() if self.is_terminal else os.pipe()
        self.name = os.ttyname(self.job_end) if self.is_terminal else f"pipe:[{os.fstat(self.job_end).st_ino}]"
        self.relay: int | None = None
        self.drained = -1  # The relay closes this pipe's other end once it has passed on all that the job wrote.
        self.closed = False
        self.analyser_end, self._tap = os.pipe()
        os.set_blocking(self._tap, False)
        try:
            fcntl.fcntl(self._tap, fcntl.F_SETPIPE_SZ, TAP_BYTES)
        except OSError:
            pass
        self._keyboard_arguments: list[int] = []
        if self.is_terminal:
            modes = termios.tcgetattr(targets[0])
            modes[_OUTPUT_FLAGS] &= ~termios.OPOST  # The real terminal turns \n into \r\n, and once is enough.
            termios.tcsetattr(self.job_end, termios.TCSANOW, modes)
            terminal_number = int(os.path.basename(self.name))
            self._keyboard_arguments = [terminal_number, *termios.tcgetattr(self.job_end)[:_FLAG_FIELDS]]
            self.copy_size()

    def start_relay(self, job: int, job_alive: int) -> None:
        if self.drained >= 0:
            os.close(self.drained)
        self.drained, relays_end = os.pipe()
        source, target = self.source, self.targets[0]

        def relay() -> None:
            keyboard = Keyboard(source, target, job, *self._keyboard_arguments) if self.is_terminal else None
            Relay(source, target, self._tap, keyboard).run(job_alive, relays_end)

        try:
            self.relay = start_function(RELAY, relay, [source, target, self._tap, job_alive, relays_end], None)
        finally:
            os.close(relays_end)

    def is_drained(self) -> bool:
        return bool(select.select([self.drained], [], [], 0)[0])

    def copy_size(self) -> bool:
        """Gives the job's terminal the size of the real one. Returns whether the size had changed."""
        if self.closed or not self.is_terminal:
            return False
        try:
            size = fcntl.ioctl(self.targets[0], termios.TIOCGWINSZ, bytes(_WINSIZE_BYTES))
            before = fcntl.ioctl(self.source, termios.TIOCGWINSZ, bytes(_WINSIZE_BYTES))
            fcntl.ioctl(self.source, termios.TIOCSWINSZ, size)
        except OSError:
            return False
        return size != before

    def close(self) -> None:
        """Closes the channel because one end has gone. The other end finds that out as it would with no relay."""
        self.relay = None
        self.closed = True
        os.close(self.source)
        if self.targets == [1] and not self._keep_stdout:
            point_at_devnull(1)


def open_channels(keep_stdout: bool) -> list[Channel]:
    """Returns a channel for each of stdout and stderr that is a terminal, a pipe or a socket."""
    # If stdout and stderr go to the same place they share a channel, since two would lose their order.
    groups = [[1, 2]] if os.path.sameopenfile(1, 2) else [[1], [2]]
    channels = []
    for targets in groups:
        mode = os.fstat(targets[0]).st_mode
        if os.isatty(targets[0]) or stat.S_ISFIFO(mode) or stat.S_ISSOCK(mode):
            try:
                channels.append(Channel(targets, keep_stdout))
            except (OSError, termios.error):  # No pseudo-terminal is left, so the job gets the real one.
                continue
    return channels


def point_at_devnull(fd: int) -> None:
    """Closes what the descriptor leads to, and keeps its number taken."""
    devnull = os.open(os.devnull, os.O_RDWR)
    os.dup2(devnull, fd, inheritable=False)
    os.close(devnull)
