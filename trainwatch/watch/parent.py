"""The watcher's end of the pipes to and from front, the job's parent. job/analyser_link.py lists the messages."""

import contextlib
import os

from trainwatch.model import records
from trainwatch.watch.inbox import PIPE_BYTES, Deliver


class Parent:
    """Keeps what front has said. Under `attach` there is no front, and this class does nothing."""

    def __init__(self, messages: int | None = None, replies: int | None = None) -> None:
        self.fds = [] if messages is None else [messages]  # It becomes empty when front has gone.
        self.helpers: set[int] = set()
        self.status: int | None = None
        self.is_hurried = self.job_is_unwanted = False
        self._replies = replies

    def listen(self, deliver: Deliver) -> None:
        """Reads front's messages. It blocks unless one of `fds` is readable."""
        data = os.read(self.fds[0], PIPE_BYTES)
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
        """Sends one message to front, if front is still there."""
        if self._replies is not None:
            with contextlib.suppress(OSError):
                os.write(self._replies, f"{word} {detail}\n".encode())
