"""Connects the job's pseudo-terminal to the real keyboard."""

import os
import select
import termios

KEYS_EVERY_S = 0.02
MODES_EVERY_S = 0.25


class Keyboard:
    """Serves a program that uses its stdout or stderr as the keyboard: curses sets modes there, and less reads there.

    Both reach our pseudo-terminal, while the keys arrive at the real one.
    """

    def __init__(self, ours: int, real: int, job: int, number: int, *first_flags: int) -> None:
        """`first_flags` are those that ours was made with: a quick program may have changed them already."""
        self.ours, self.real, self.job, self.front = ours, real, job, os.getppid()
        self.path = f"/dev/pts/{number}"
        self.first_modes = self.modes = termios.tcgetattr(ours)
        self.first_modes[: len(first_flags)] = first_flags

    @property
    def check_every_s(self) -> float:
        return MODES_EVERY_S if self.modes == self.first_modes else KEYS_EVERY_S

    def copy_modes(self) -> None:
        """Copies only what has changed, since the job may also have set modes through its stdin."""
        try:
            modes = termios.tcgetattr(self.ours)
            if modes == self.modes == self.first_modes:
                return
            if not self.is_in_foreground():
                self.modes = self.first_modes  # the shell puts its own back, so all must be copied again after `fg`
                return
            if modes == self.modes:
                return
            real = termios.tcgetattr(self.real)
            for flags in range(4):
                changed = modes[flags] ^ self.modes[flags]
                if flags == 1:  # channels.py turned this off on purpose
                    changed &= ~termios.OPOST
                real[flags] = real[flags] & ~changed | modes[flags] & changed
            real[6] = [
                new if new != old else own for new, old, own in zip(modes[6], self.modes[6], real[6], strict=True)
            ]
            termios.tcsetattr(self.real, termios.TCSANOW, real)
            self.modes = modes
        except (OSError, termios.error):  # the terminal has hung up
            pass

    def copy_keys(self) -> None:
        """Only to a read that is waiting. Other keys are for the job's stdin, or are typed ahead for the shell."""
        try:
            if select.select([self.real], [], [], 0)[0] and self.has_reader() and self.is_in_foreground():
                keys = os.open(f"/proc/self/fd/{self.real}", os.O_RDONLY | os.O_NONBLOCK | os.O_NOCTTY)
                try:
                    os.write(self.ours, os.read(keys, 1024))
                finally:
                    os.close(keys)
        except OSError:
            pass

    def has_reader(self) -> bool:
        """A read that waits holds the terminal's read lock, and even an empty read then fails (n_tty_read)."""
        fd = os.open(self.path, os.O_RDONLY | os.O_NONBLOCK | os.O_NOCTTY)
        try:
            os.read(fd, 0)
        except BlockingIOError:
            return True
        finally:
            os.close(fd)
        return False

    def is_in_foreground(self) -> bool:
        """tcgetpgrp answers only within the terminal's session, and the relay has its own."""
        with open(f"/proc/{self.front}/stat", "rb") as stat:
            group, _, terminal, foreground = map(int, stat.read().rpartition(b") ")[2].split()[2:6])
        return terminal != os.fstat(self.real).st_rdev or foreground in (group, self.job)
