"""The queue through which records from any thread reach the watcher's loop."""

import contextlib
import os
import queue
import select
import time
from collections.abc import Callable, Iterator, Sequence

from trainwatch.model.records import Record

PIPE_BYTES = 1 << 16  # This is Linux's default capacity, so one read empties the pipe.

Deliver = Callable[[Record], None]


class Inbox:
    """Holds records for the loop, and lets it sleep until a record arrives or a descriptor is readable."""

    def __init__(self) -> None:
        self._records: queue.SimpleQueue[Record] = queue.SimpleQueue()
        self._woken, self._waker = os.pipe2(os.O_NONBLOCK | os.O_CLOEXEC)
        self._is_asleep = False

    def deliver(self, record: Record) -> None:
        """Adds a record. Any thread may call it."""
        self._records.put(record)
        if self._is_asleep:
            self.wake()

    def wake(self) -> None:
        with contextlib.suppress(BlockingIOError):
            os.write(self._waker, b"!")

    def sleep_until(self, deadline: float, fds: Sequence[int]) -> list[int]:
        """Sleeps until the deadline, a record, `wake` or input on `fds`. Returns those of `fds` that are readable."""
        poller = select.poll()
        for fd in [self._woken, *fds]:
            poller.register(fd, select.POLLIN)
        # The flag is set before the queue is checked, so that a record that arrives in between still wakes us.
        self._is_asleep = True
        timeout_s = max(0.0, deadline - time.monotonic()) if self._records.empty() else 0.0
        ready = poller.poll(timeout_s * 1000)
        self._is_asleep = False
        return [fd for fd, _ in ready if fd in fds]

    def drain(self) -> Iterator[Record]:
        """Yields records until none is left, including those that arrive meanwhile."""
        with contextlib.suppress(BlockingIOError):
            os.read(self._woken, PIPE_BYTES)
        while not self._records.empty():
            yield self._records.get()
