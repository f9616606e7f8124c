"""Keeps the samples of each thread from the stack dumps since the last step."""

from collections import deque
from collections.abc import Container
from dataclasses import dataclass, field
from itertools import islice
from typing import NamedTuple

from trainwatch.ecosystem.frames import has_tag
from trainwatch.ecosystem.libraries import python
from trainwatch.ecosystem.tags import Tag
from trainwatch.model.records import StackDump
from trainwatch.model.stacks import Frame, ProcessDump, Thread

# This is our choice. More would show slower loops, but each stack dump compares all the samples again.
SAMPLES_KEPT = 24
# Stack dumps of a busy process fail at random, so a stack is taken from any of this many latest samples.
SAMPLES_SEARCHED_FOR_STACK = 8


class ThreadSample(NamedTuple):
    """One thread in one stack dump."""

    t: float
    thread: Thread
    frames: tuple[Frame, ...]  # Those inherited through a fork are left out. It is empty if there was no stack.
    process: ProcessDump


@dataclass(eq=False)
class ThreadHistory:
    """The latest samples of one thread, and what must be remembered of earlier ones."""

    pid: int
    key: int
    forked: bool = False  # Its stack showed that its process was forked.
    has_dropped_samples: bool = False
    ran_python: bool = False  # It had a Python frame in some sample.
    has_no_python: bool = False  # In the last stack dump that could read it, no thread of its process had a frame.
    samples: deque[ThreadSample] = field(default_factory=lambda: deque(maxlen=SAMPLES_KEPT))

    @property
    def last(self) -> ThreadSample:
        """Returns the latest sample that has a stack, or the latest of all if no recent one has."""
        for sample in islice(reversed(self.samples), SAMPLES_SEARCHED_FOR_STACK):
            if sample.frames:
                return sample
        return self.samples[-1]

    @property
    def is_main(self) -> bool:
        return self.key == self.pid

    def name_in(self, process_name: str) -> str:
        """Returns the thread's name for the user. A main thread has the name of its process."""
        return process_name if self.is_main else f"thread {self.last.thread.name or self.key} of {process_name}"

    def add(self, t: float, thread: Thread, process: ProcessDump) -> None:
        frames, forked = own_frames(() if self._is_cut(thread) else thread.frames or ())
        self.forked |= forked
        self.ran_python |= bool(frames)
        if thread.frames is not None:
            self.has_no_python = not any(sibling.frames for sibling in process.threads)
        self.has_dropped_samples |= len(self.samples) == SAMPLES_KEPT
        self.samples.append(ThreadSample(t, thread, frames, process))

    def _is_cut(self, thread: Thread) -> bool:
        """py-spy may lose the outer frames of a thread that runs while it reads. That would look like progress."""
        if not thread.frames or _is_whole(thread.frames) or not self.samples:
            return False
        before = self.samples[-1].thread
        has_run = thread.state == "R" or (thread.cpu_s, thread.wakeups) != (before.cpu_s, before.wakeups)
        recent = islice(reversed(self.samples), SAMPLES_SEARCHED_FOR_STACK)
        return has_run and any(_is_whole(sample.frames) for sample in recent)


class ThreadHistories:
    """The history of every thread of every process that has been in a stack dump."""

    def __init__(self) -> None:
        self.dumps = 0
        self.latest: dict[int, ProcessDump] = {}  # By pid.
        self._threads: dict[int, dict[int, ThreadHistory]] = {}  # By pid, and then by thread key.

    def feed(self, dump: StackDump) -> None:
        """Adds a sample for each thread, and forgets the threads that a dumped process no longer has."""
        self.dumps += 1
        for process in dump.processes:
            self.latest[process.pid] = process
            known = self._threads.get(process.pid, {})
            current = self._threads[process.pid] = {}
            for thread in process.threads:
                current[thread.key] = known.get(thread.key) or ThreadHistory(process.pid, thread.key)
                current[thread.key].add(dump.t, thread, process)

    def of(self, pid: int) -> list[ThreadHistory]:
        return list(self._threads.get(pid, {}).values())

    def main_of(self, pid: int) -> ThreadHistory | None:
        """Returns the main thread, or the first thread if none has the process's id."""
        threads = self._threads.get(pid, {})
        return threads.get(pid) or next(iter(threads.values()), None)

    def keep_only(self, pids: Container[int]) -> None:
        for pid in [pid for pid in self.latest if pid not in pids]:
            del self.latest[pid], self._threads[pid]

    def clear(self) -> None:
        self.dumps = 0
        self.keep_only(())


def _is_whole(frames: tuple[Frame, ...]) -> bool:
    return bool(frames) and frames[0].name in python.ROOT_FUNCTIONS


def own_frames(frames: tuple[Frame, ...]) -> tuple[tuple[Frame, ...], bool]:
    """Returns the stack without the frames that a worker inherited from its parent, and whether it was forked."""
    for depth in reversed(range(len(frames))):
        if has_tag(frames[depth], Tag.PROCESS_START):
            was_forked = depth > 0 and has_tag(frames[depth - 1], Tag.FORK)
            return frames[depth:], was_forked
    return frames, False
