"""The analyser's end of the lines to and from front. job/front.py lists them."""

import contextlib
import os
from collections.abc import Callable

from trainwatch.model import records


class Parent:
    """Under `attach` there is none, and this does nothing."""

    def __init__(self, news: int | None = None, replies: int | None = None) -> None:
        self.fds = [] if news is None else [news]  # empty once front has gone
        self.helpers: set[int] = set()
        self.status: int | None = None
        self.is_hurried = self.job_is_unwanted = False
        self._replies = replies

    def listen(self, deliver: Callable[[records.Record], None]) -> None:
        """Blocks unless there is news."""
        data = os.read(self.fds[0], 1 << 16)
        if not data:
            self.fds = []
        for word, _, rest in (line.partition(" ") for line in data.decode(errors="replace").splitlines()):
            if word == "helper":
                self.helpers.add(int(rest))
            elif word == "interrupt":
                deliver(records.Interrupted())
            elif word == "terminate":
                deliver(records.Terminated(rest))
            elif word == "exit":
                self.status = int(rest)
            elif word == "unwanted":
                self.job_is_unwanted = True
            elif word == "hurry":
                self.is_hurried = True

    def tell(self, word: str, detail: object) -> None:
        if self._replies is not None:
            with contextlib.suppress(OSError):
                os.write(self._replies, f"{word} {detail}\n".encode())
