"""Learns which code runs in every training step, so that a stuck step can be told from long work of another kind."""

from collections.abc import Sequence

from trainwatch.ecosystem.frames import has_tag, passes_through
from trainwatch.ecosystem.tags import Tag
from trainwatch.model.peers import Part
from trainwatch.model.stacks import Frame, Loop
from trainwatch.parse.user_code import is_users

# It only bounds the memory. A training step runs a handful of loops.
STEP_LOOPS_KEPT = 256

_TRAINS = Tag.BACKWARD | Tag.OPTIMIZER_STEP
_IN_EVERY_STEP = _TRAINS | Tag.TRAINING_STEP | Tag.LOADER | Tag.LOADER_PROCESS_WAIT | Tag.LOADER_INTERNALS


def is_training(frames: Sequence[Frame]) -> bool:
    """Decides whether the stack is in a backward pass or in an optimizer step."""
    return passes_through(frames, _TRAINS)


class StepFrames:
    """Knows the step loops: those that call backward(), and those that were running between two healthy steps."""

    def __init__(self) -> None:
        self.dumps = 0  # This many stack dumps were taken while the job was making steps.
        self._step_loops: set[tuple[str, int]] = set()  # By file and first line.

    def saw_healthy(self, frames: Sequence[Frame]) -> None:
        """Remembers the user's innermost loop in a stack that was taken during a step of normal length."""
        loops = [(frame.file, frame.loops[-1].first) for frame in frames if frame.loops and is_users(frame.file)]
        if loops and len(self._step_loops) < STEP_LOOPS_KEPT:
            self._step_loops.add(loops[-1])

    def includes(self, frames: Sequence[Frame], inner_loops: int = 0) -> bool:
        """Decides whether every step runs the innermost line of this stack.

        With `inner_loops`, the question is about that many innermost loops of the last frame, and not about its line.
        """
        if passes_through(frames, _IN_EVERY_STEP):
            return True
        for frame in reversed(frames):
            if not is_users(frame.file):
                continue
            if frame.code is None:
                return False
            if frame.code.conditional and not inner_loops:
                return False  # Some iterations skip this line.
            if frame.loops and self._is_step_loop(frame, frame.loops[-1]):
                return True
            outer_loops = frame.loops[: len(frame.loops) - inner_loops]
            # A model's loop over its layers is part of one call, so the caller decides.
            if outer_loops and not has_tag(frame, Tag.FORWARD):
                return self._is_step_loop(frame, outer_loops[-1])
            inner_loops = 0
        return False

    def part_of(self, frames: Sequence[Frame]) -> Part:
        """Says whether the stack is in the step, in a branch of the training loop, or outside that loop."""
        if is_training(frames) or passes_through(frames, Tag.TRAINING_STEP):
            return "step"
        depth = self._step_loop_depth(frames)
        if depth is None:
            return "outside"
        users_code = [frame.code for frame in frames[depth:] if frame.code and is_users(frame.file)]
        return "branch" if any(code.conditional for code in users_code) else "step"

    def iteration_of(self, frames: Sequence[Frame]) -> tuple[str, int, int] | None:
        """Returns the name of the training loop's counter, its value, and the current line in that loop."""
        depth = self._step_loop_depth(frames)
        if depth is None:
            return None
        frame = frames[depth]
        counters = [loop.counters[0] for loop in frame.loops if loop.ordered and loop.counters]
        value = frame.numbers.get(counters[-1]) if counters else None
        return (counters[-1], value, frame.line) if isinstance(value, int) else None

    def _step_loop_depth(self, frames: Sequence[Frame]) -> int | None:
        for depth, frame in enumerate(frames):
            if is_users(frame.file) and any(self._is_step_loop(frame, loop) for loop in frame.loops):
                return depth
        return None

    def _is_step_loop(self, frame: Frame, loop: Loop) -> bool:
        return loop.trains or (frame.file, loop.first) in self._step_loops
