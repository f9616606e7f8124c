"""Connects the job's pseudo-terminal to the real keyboard."""

import os
import select
import termios

TYPE_CHECKING = False  # Importing typing would cost front time and memory.
if TYPE_CHECKING:
    from typing import Any

# Nothing announces a change of modes, so the relay polls: slowly as a rule, and fast enough for typing once a program
# has changed them.
MODES_EVERY_S = 0.25
KEYS_EVERY_S = 0.02
KEYS_READ_BYTES = 1024

# These are places in the list that termios.tcgetattr returns. It begins with four fields of flags.
_FLAG_FIELDS = range(4)
_OUTPUT_FLAGS = 1
_SPECIAL_CHARACTERS = 6


class Keyboard:
    """Serves a program that uses its stdout or stderr as the keyboard: curses sets modes there, and less reads there.

    Both reach our pseudo-terminal, while the keys arrive at the real one.
    """

    def __init__(self, ours: int, real: int, job: int, number: int, *first_flags: int) -> None:
        """Takes the flags that our terminal was made with, since a quick program may have changed them already."""
        self.ours = ours
        self.real = real
        self.job = job
        self.front = os.getppid()
        self.path = f"/dev/pts/{number}"
        self.first_modes = self.modes = termios.tcgetattr(ours)
        self.first_modes[: len(first_flags)] = first_flags

    @property
    def check_every_s(self) -> float:
        return MODES_EVERY_S if self.modes == self.first_modes else KEYS_EVERY_S

    def copy_modes(self) -> None:
        """Copies to the real terminal only what has changed, since the job may also set modes through its stdin."""
        try:
            modes = termios.tcgetattr(self.ours)
            if modes == self.modes == self.first_modes:
                return
            if not self.is_in_foreground():
                self.modes = self.first_modes  # The shell restores its own, so all are copied again after `fg`.
                return
            if modes == self.modes:
                return
            self.apply_changes(modes)
            self.modes = modes
        except (OSError, termios.error):  # The terminal has hung up.
            pass

    def apply_changes(self, modes: list["Any"]) -> None:
        """Sets on the real terminal whatever differs between these modes and the ones last seen."""
        real = termios.tcgetattr(self.real)
        for field in _FLAG_FIELDS:
            changed = modes[field] ^ self.modes[field]
            if field == _OUTPUT_FLAGS:  # channels.py turned OPOST off on purpose.
                changed &= ~termios.OPOST
            real[field] = (real[field] & ~changed) | (modes[field] & changed)
        characters = zip(
            modes[_SPECIAL_CHARACTERS], self.modes[_SPECIAL_CHARACTERS], real[_SPECIAL_CHARACTERS], strict=True
        )
        real[_SPECIAL_CHARACTERS] = [new if new != old else kept for new, old, kept in characters]
        termios.tcsetattr(self.real, termios.TCSANOW, real)

    def copy_keys(self) -> None:
        """Copies keys only to a read that is waiting. Others are for the job's stdin, or typed ahead for the shell."""
        try:
            if select.select([self.real], [], [], 0)[0] and self.has_reader() and self.is_in_foreground():
                keys = os.open(f"/proc/self/fd/{self.real}", os.O_RDONLY | os.O_NONBLOCK | os.O_NOCTTY)
                try:
                    os.write(self.ours, os.read(keys, KEYS_READ_BYTES))
                finally:
                    os.close(keys)
        except OSError:
            pass

    def has_reader(self) -> bool:
        """Decides whether a program is blocked reading our terminal.

        Such a read holds the terminal's read lock, and even an empty read then fails (n_tty_read in the kernel).
        """
        fd = os.open(self.path, os.O_RDONLY | os.O_NONBLOCK | os.O_NOCTTY)
        try:
            os.read(fd, 0)
        except BlockingIOError:
            return True
        finally:
            os.close(fd)
        return False

    def is_in_foreground(self) -> bool:
        """Decides through /proc, since tcgetpgrp answers only in the terminal's session and the relay has its own."""
        with open(f"/proc/{self.front}/stat", "rb") as stat:
            fields = stat.read().rpartition(b") ")[2].split()
        group, _session, terminal, foreground = map(int, fields[2:6])
        return terminal != os.fstat(self.real).st_rdev or foreground in (group, self.job)
