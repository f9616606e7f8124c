"""What the job writes to: a terminal for a terminal, a pipe for a pipe, and anything else untouched."""

import fcntl
import os
import stat
import termios

from trainwatch.job.spawn import start_script

TAP_BYTES = 1 << 19  # half of what an ordinary user may ask for: the relay needs the rest at the end


class Channel:
    """Front keeps the read end open, so the job's writes go on succeeding while a relay is replaced."""

    def __init__(self, targets: list[int], keep_stdout: bool) -> None:
        self.targets, self._keep_stdout = targets, keep_stdout
        self.is_terminal = os.isatty(targets[0])
        self.source, self.job_end = os.openpty() if self.is_terminal else os.pipe()
        self.name = os.ttyname(self.job_end) if self.is_terminal else f"pipe:[{os.fstat(self.job_end).st_ino}]"
        self.relay: int | None = None
        self.drained = -1
        self.closed = False
        self.analyser_end, self._tap = os.pipe()
        os.set_blocking(self._tap, False)
        try:
            fcntl.fcntl(self._tap, fcntl.F_SETPIPE_SZ, TAP_BYTES)
        except OSError:
            pass
        self._for_keyboard: list[int] = []
        if self.is_terminal:
            modes = termios.tcgetattr(targets[0])
            modes[1] &= ~termios.OPOST  # the real terminal turns \n into \r\n; once is enough
            termios.tcsetattr(self.job_end, termios.TCSANOW, modes)
            self._for_keyboard = [int(os.path.basename(self.name)), *termios.tcgetattr(self.job_end)[:4]]
            self.copy_size()

    def start_relay(self, job: int, job_alive: int) -> None:
        if self.drained >= 0:
            os.close(self.drained)
        self.drained, theirs = os.pipe()
        try:
            fds = [self.source, self.targets[0], self._tap, job_alive, theirs]
            self.relay = start_script("relay.py", fds, None, job, *self._for_keyboard)
        finally:
            os.close(theirs)

    def copy_size(self) -> bool:
        """True if the size had changed."""
        if self.closed or not self.is_terminal:
            return False
        try:
            size = fcntl.ioctl(self.targets[0], termios.TIOCGWINSZ, bytes(8))
            before = fcntl.ioctl(self.source, termios.TIOCGWINSZ, bytes(8))
            fcntl.ioctl(self.source, termios.TIOCSWINSZ, size)
        except OSError:
            return False
        return size != before

    def close(self) -> None:
        """One end has gone. The other now finds that out, as it would with nothing in between."""
        self.relay, self.closed = None, True
        os.close(self.source)
        if self.targets == [1] and not self._keep_stdout:
            let_go_of(1)


def open_channels(keep_stdout: bool) -> list[Channel]:
    # One channel where both go to the same place: two would lose their order.
    groups = [[1, 2]] if os.path.sameopenfile(1, 2) else [[1], [2]]
    channels = []
    for targets in groups:
        mode = os.fstat(targets[0]).st_mode
        if os.isatty(targets[0]) or stat.S_ISFIFO(mode) or stat.S_ISSOCK(mode):
            try:
                channels.append(Channel(targets, keep_stdout))
            except (OSError, termios.error):  # out of terminals: the job gets the real one
                continue
    return channels


def let_go_of(fd: int) -> None:
    nothing = os.open(os.devnull, os.O_RDWR)
    os.dup2(nothing, fd, inheritable=False)
    os.close(nothing)
