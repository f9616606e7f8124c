"""What the job does while it is healthy, so that a stuck step can be told from work of a new kind."""

from collections.abc import Sequence
from enum import IntEnum

from trainwatch.ecosystem.frames import passes_through
from trainwatch.ecosystem.tags import Tag
from trainwatch.model.peers import Part
from trainwatch.model.stacks import Frame, Loop
from trainwatch.parse.user_code import is_users

PLACES_KEPT = 256

_TRAINS = Tag.BACKWARD | Tag.OPTIMIZER_STEP
_IN_EVERY_STEP = _TRAINS | Tag.TRAINING_STEP | Tag.LOADER | Tag.LOADER_WAIT | Tag.LOADER_INTERNALS


class Patience(IntEnum):
    """How long it could be that what a stuck-looking job does is meant."""

    NONE = 0  # nothing can end it, at start-up or later
    USUAL = 1
    NEW_WORK = 2  # no step does this, and it may be long work of its own
    START_UP = 3  # compilation, and waits for another machine


def is_training(frames: Sequence[Frame]) -> bool:
    """In a backward pass or an optimizer's step."""
    return passes_through(frames, _TRAINS)


class StepFrames:
    def __init__(self) -> None:
        self.dumps = 0
        self._step_loops: dict[tuple[str, int], None] = {}
        self._took_s: dict[tuple[str, int], float] = {}

    def saw_healthy(self, frames: Sequence[Frame]) -> None:
        loops = [(frame.file, frame.loops[-1].first) for frame in frames if frame.loops and is_users(frame.file)]
        if loops and len(self._step_loops) < PLACES_KEPT:
            self._step_loops[loops[-1]] = None

    def includes(self, frames: Sequence[Frame], inner_loops: int = 0) -> bool:
        """Whether every step passes here. `inner_loops` of the innermost frame are themselves in question."""
        if passes_through(frames, _IN_EVERY_STEP):
            return True
        for frame in reversed([each for each in frames if is_users(each.file)]):
            if frame.loops and self._is_step_loop(frame, frame.loops[-1]):
                return bool(inner_loops) or not (frame.code and frame.code.conditional)
            loops = frame.loops[: len(frame.loops) - inner_loops]
            if frame.code is None or (frame.code.conditional and not inner_loops):
                return False
            if loops and frame.name != "forward":  # a model's loop over its layers is part of the call
                return self._is_step_loop(frame, loops[-1])
            inner_loops = 0
        return False

    def part_of(self, frames: Sequence[Frame]) -> Part:
        if is_training(frames) or passes_through(frames, Tag.TRAINING_STEP):
            return "step"
        depth = self._step_loop_depth(frames)
        if depth is None:
            return "outside"
        inner = [each.code for each in frames[depth:] if each.code and is_users(each.file)]
        return "branch" if any(each.conditional for each in inner) else "step"

    def turn_of(self, frames: Sequence[Frame]) -> tuple[str, int, int] | None:
        """The training loop's counter, its value, and the line."""
        if (depth := self._step_loop_depth(frames)) is None:
            return None
        frame = frames[depth]
        names = [each.counters[0] for each in frame.loops if each.ordered and each.counters]
        value = frame.numbers.get(names[-1]) if names else None
        return (names[-1], value, frame.line) if isinstance(value, int) else None

    def _step_loop_depth(self, frames: Sequence[Frame]) -> int | None:
        for depth, frame in enumerate(frames):
            if is_users(frame.file) and any(self._is_step_loop(frame, each) for each in frame.loops):
                return depth
        return None

    def _is_step_loop(self, frame: Frame, loop: Loop) -> bool:
        return loop.trains or (frame.file, loop.first) in self._step_loops

    def came_back_from(self, place: Frame, seconds: float) -> None:
        if len(self._took_s) < PLACES_KEPT or (place.file, place.line) in self._took_s:
            self._took_s[place.file, place.line] = max(seconds, self.longest_stay_s(place))

    def longest_stay_s(self, place: Frame) -> float:
        return self._took_s.get((place.file, place.line), 0.0)
