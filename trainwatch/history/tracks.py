"""Each thread as it was seen in the looks since the last step."""

from collections import deque
from dataclasses import dataclass, field
from typing import NamedTuple

from trainwatch.model.records import Look
from trainwatch.model.stacks import Frame, ProcessLook, Thread

SIGHTS_KEPT = 24


class Sight(NamedTuple):
    t: float
    thread: Thread
    frames: tuple[Frame, ...]  # the thread's own: empty without a dump
    process: ProcessLook


@dataclass(eq=False)
class Track:
    pid: int
    key: int
    forked: bool = False
    has_forgotten: bool = False
    ran_python: bool = False
    has_no_python: bool = False  # in the last dump that showed it, no thread of the process had a frame
    sights: deque[Sight] = field(default_factory=lambda: deque(maxlen=SIGHTS_KEPT))

    @property
    def last(self) -> Sight:
        """The last sight with a stack, if a recent one has it: dumps of a busy process fail at random."""
        return next((each for each in list(self.sights)[:-6:-1] if each.frames), self.sights[-1])

    @property
    def is_main(self) -> bool:
        return self.key == self.pid


class Tracks:
    def __init__(self) -> None:
        self.looks = 0
        self.latest: dict[int, ProcessLook] = {}
        self._tracks: dict[int, dict[int, Track]] = {}

    def feed(self, look: Look) -> None:
        self.looks += 1
        for process in look.processes:
            self.latest[process.pid] = process
            before = self._tracks.get(process.pid, {})
            now = self._tracks[process.pid] = {}
            for thread in process.threads:
                track = now[thread.key] = before.get(thread.key) or Track(process.pid, thread.key)
                frames, forked = own_frames(thread.frames or ())
                track.forked |= forked
                track.ran_python |= bool(frames)
                if thread.frames is not None:
                    track.has_no_python = not any(each.frames for each in process.threads)
                track.has_forgotten |= len(track.sights) == SIGHTS_KEPT
                track.sights.append(Sight(look.t, thread, frames, process))

    def of(self, pid: int) -> list[Track]:
        return list(self._tracks.get(pid, {}).values())

    def main_of(self, pid: int) -> Track | None:
        tracks = self._tracks.get(pid, {})
        return tracks.get(pid) or next(iter(tracks.values()), None)

    def keep_only(self, pids: set[int]) -> None:
        for pid in set(self.latest) - pids:
            del self.latest[pid], self._tracks[pid]

    def clear(self) -> None:
        self.looks = 0
        self.keep_only(set())


def own_frames(frames: tuple[Frame, ...]) -> tuple[tuple[Frame, ...], bool]:
    """A forked worker's stack holds its parent's frames. Returns those below the fork, and whether there was one."""
    for depth in reversed(range(len(frames))):
        if frames[depth].name == "_bootstrap" and frames[depth].file.endswith("/process.py"):
            return frames[depth:], depth > 0 and frames[depth - 1].name == "_launch"
    return frames, False
