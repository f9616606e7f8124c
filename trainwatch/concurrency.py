"""Work that may never return, kept off the watcher's own thread."""

import queue
import threading
import time
from collections.abc import Callable
from typing import TypeVar

T = TypeVar("T")


class SingleFlightWorker:
    """One thread that does one thing at a time. While it is stuck, nothing more is asked of it."""

    def __init__(self, name: str) -> None:
        self.name = name
        self.failure: str | None = None
        self._began = 0.0
        self._idle = threading.Event()
        self._idle.set()
        self._work: queue.SimpleQueue[Callable[[], object]] = queue.SimpleQueue()
        threading.Thread(target=self._serve, name=name, daemon=True).start()

    @property
    def busy_for_s(self) -> float:
        return 0.0 if self._idle.is_set() else time.monotonic() - self._began

    def start(self, work: Callable[[], object]) -> bool:
        if not self._idle.is_set():
            return False
        self._began = time.monotonic()
        self._idle.clear()
        self._work.put(work)
        return True

    def wait(self, timeout_s: float) -> bool:
        return self._idle.wait(timeout_s)

    def result_of(self, work: Callable[[], T], timeout_s: float) -> T | None:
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
            except Exception as error:  # one broken sensor must not blind the rest
                self.failure = f"{type(error).__name__}: {error}"
            self._idle.set()


class SerialQueue:
    """One thread that does work in the order in which it was added. Any of it may block for ever."""

    def __init__(self, name: str) -> None:
        self._work: queue.SimpleQueue[Callable[[], object]] = queue.SimpleQueue()
        threading.Thread(target=self._serve, name=name, daemon=True).start()

    def add(self, work: Callable[[], object]) -> None:
        self._work.put(work)

    def finish(self, timeout_s: float) -> bool:
        done = threading.Event()
        self.add(done.set)
        return done.wait(timeout_s)

    def _serve(self) -> None:
        while True:
            try:
                self._work.get()()
            except Exception:  # the next verdict must still get through, and may find the disk back
                continue
