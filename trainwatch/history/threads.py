"""Each thread as it was seen in the looks since the last step."""

from collections import deque
from dataclasses import dataclass, field
from typing import NamedTuple

from trainwatch.ecosystem.frames import has_tag
from trainwatch.ecosystem.tags import Tag
from trainwatch.model.records import StackDump
from trainwatch.model.stacks import Frame, ProcessDump, Thread

SAMPLES_KEPT = 24


class ThreadSample(NamedTuple):
    t: float
    thread: Thread
    frames: tuple[Frame, ...]  # the thread's own: empty without a dump
    process: ProcessDump


@dataclass(eq=False)
class ThreadHistory:
    pid: int
    key: int
    forked: bool = False
    has_forgotten: bool = False
    ran_python: bool = False
    has_no_python: bool = False  # in the last dump that showed it, no thread of the process had a frame
    samples: deque[ThreadSample] = field(default_factory=lambda: deque(maxlen=SAMPLES_KEPT))

    @property
    def last(self) -> ThreadSample:
        """The last sight with a stack, if a recent one has it: dumps of a busy process fail at random."""
        return next((each for each in list(self.samples)[:-6:-1] if each.frames), self.samples[-1])

    @property
    def is_main(self) -> bool:
        return self.key == self.pid


class ThreadHistories:
    def __init__(self) -> None:
        self.dumps = 0
        self.latest: dict[int, ProcessDump] = {}
        self._threads: dict[int, dict[int, ThreadHistory]] = {}

    def feed(self, dump: StackDump) -> None:
        self.dumps += 1
        for process in dump.processes:
            self.latest[process.pid] = process
            before = self._threads.get(process.pid, {})
            now = self._threads[process.pid] = {}
            for thread in process.threads:
                thread_history = now[thread.key] = before.get(thread.key) or ThreadHistory(process.pid, thread.key)
                frames, forked = own_frames(thread.frames or ())
                thread_history.forked |= forked
                thread_history.ran_python |= bool(frames)
                if thread.frames is not None:
                    thread_history.has_no_python = not any(each.frames for each in process.threads)
                thread_history.has_forgotten |= len(thread_history.samples) == SAMPLES_KEPT
                thread_history.samples.append(ThreadSample(dump.t, thread, frames, process))

    def of(self, pid: int) -> list[ThreadHistory]:
        return list(self._threads.get(pid, {}).values())

    def main_of(self, pid: int) -> ThreadHistory | None:
        threads = self._threads.get(pid, {})
        return threads.get(pid) or next(iter(threads.values()), None)

    def keep_only(self, pids: set[int]) -> None:
        for pid in set(self.latest) - pids:
            del self.latest[pid], self._threads[pid]

    def clear(self) -> None:
        self.dumps = 0
        self.keep_only(set())


def own_frames(frames: tuple[Frame, ...]) -> tuple[tuple[Frame, ...], bool]:
    """A forked worker's stack holds its parent's frames. Returns those below the fork, and whether there was one."""
    for depth in reversed(range(len(frames))):
        if has_tag(frames[depth], Tag.PROCESS_START):
            return frames[depth:], depth > 0 and has_tag(frames[depth - 1], Tag.FORK)
    return frames, False
