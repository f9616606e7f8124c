"""Work that must be done in order, and may block for ever."""

import queue
import threading
from collections.abc import Callable


class Lane:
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
