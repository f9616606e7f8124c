"""Threads for work that may never return, which must stay off the watcher's own thread."""

import contextlib
import queue
import threading
import time
from collections.abc import Callable
from typing import TypeVar

T = TypeVar("T")

# A worker delivers its result a moment before it is idle, and that result may at once lead to the next request.
HANDOVER_S = 0.05


class SingleFlightWorker:
    """Runs one call at a time on its thread, and refuses new calls while one is under way.

    `failure` describes the exception of the last call, and is None if that call succeeded.
    """

    def __init__(self, name: str) -> None:
        self.name = name
        self.failure: str | None = None
        self._began: float | None = None
        self._busy = threading.Lock()  # `start` takes it, and the thread releases it. An event would cost far more.
        self._work: queue.SimpleQueue[Callable[[], object]] = queue.SimpleQueue()
        threading.Thread(target=self._serve, name=name, daemon=True).start()

    @property
    def busy_for_s(self) -> float:
        began = self._began
        return 0.0 if began is None else time.monotonic() - began

    def start(self, work: Callable[[], object], wait_s: float = 0.0) -> bool:
        """Starts `work` if the worker is idle, or becomes idle within `wait_s`. Returns whether it was started."""
        if not self._busy.acquire(timeout=max(0.0, wait_s)):
            return False
        self._began = time.monotonic()
        self._work.put(work)
        return True

    def wait(self, timeout_s: float) -> bool:
        """Waits for the current call. Returns whether the worker is idle."""
        if is_idle := self._busy.acquire(timeout=max(0.0, timeout_s)):
            self._busy.release()
        return is_idle

    def result_of(self, work: Callable[[], T], timeout_s: float) -> T | None:
        """Returns the result of `work`, or None if the worker is busy, or the call fails or takes too long."""
        results: list[T] = []
        if self.start(lambda: results.append(work())):
            self.wait(timeout_s)
        return results[0] if results else None

    def _serve(self) -> None:
        while True:
            work = self._work.get()
            try:
                work()
                self.failure = None
            except Exception as error:  # The thread must survive, because the next call may succeed.
                self.failure = f"{type(error).__name__}: {error}"
            self._began = None
            self._busy.release()


class SerialQueue:
    """Runs calls on its thread in the order in which they were added. Any of them may block for ever.

    A call that raises does not stop the queue. `on_failure` gets the queue's name and the exception, once for each type
    of exception.
    """

    def __init__(self, name: str, on_failure: Callable[[str, Exception], None]) -> None:
        self._name, self._on_failure = name, on_failure
        self._reported: set[type[Exception]] = set()
        self._work: queue.SimpleQueue[Callable[[], object]] = queue.SimpleQueue()
        threading.Thread(target=self._serve, name=name, daemon=True).start()

    def add(self, work: Callable[[], object]) -> None:
        self._work.put(work)

    def finish(self, timeout_s: float) -> bool:
        """Waits for all calls that were added so far. Returns whether they finished in time."""
        done = threading.Event()
        self.add(done.set)
        return done.wait(timeout_s)

    def _serve(self) -> None:
        while True:
            try:
                self._work.get()()
            except Exception as error:  # The next incident must still get through.
                self._report(error)

    def _report(self, error: Exception) -> None:
        if type(error) in self._reported:
            return
        self._reported.add(type(error))
        with contextlib.suppress(Exception):  # Nothing is left to report to, and the queue must go on.
            self._on_failure(self._name, error)
