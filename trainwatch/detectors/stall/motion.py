"""Decides whether a thread makes progress, spins in a loop, or stands still.

Running Python code counts as progress, unless an open-ended loop is seen to iterate with no result.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from trainwatch.detectors.stall.samples import changed_locals, mostly_asleep, moved_data, shared_calls, stacks_differ
from trainwatch.detectors.stall.spin import Spin, find_spin
from trainwatch.history.step_frames import is_training
from trainwatch.history.threads import ThreadHistory, ThreadSample
from trainwatch.model.stacks import Loop
from trainwatch.parse.user_code import is_users

_TRAINING_COUNTER = re.compile("step|epoch")


@dataclass(frozen=True)
class Motion:
    """What one thread has done since it last made progress."""

    samples: Sequence[ThreadSample]  # They begin at its last progress.
    moved_at: float | None = None  # It is None if no sample that is kept shows progress.
    loop: Loop | None = None  # The thread spins in this loop.
    depth: int = 0  # This is the index of that loop's frame.
    is_doubtful: bool = False  # It moved, but inside a loop that may still turn out to be endless.
    is_training: bool = False  # What it moved through was a training loop.

    @property
    def running_share(self) -> float:
        return sum(sample.thread.state == "R" for sample in self.samples) / len(self.samples)

    @property
    def may_spin(self) -> bool:
        """Says whether a few more samples could show that its movement is only an endless loop."""
        frames = self.samples[-1].frames
        users_loops = [frame.loops[-1] for frame in frames if frame.loops and is_users(frame.file)]
        return self.is_doubtful or (bool(users_loops) and users_loops[-1].open_ended)

    @property
    def mostly_sleeps(self) -> bool:
        return mostly_asleep(self.samples)


def motion_of(thread_history: ThreadHistory, steps_are_counted: bool) -> Motion:
    """Judges a thread's samples. If steps are not counted, a loop that is seen in a backward pass makes progress."""
    samples = list(thread_history.samples)
    if thread_history.last.frames:
        samples = [sample for sample in samples if sample.frames]

    spins = _possible_spins(samples, steps_are_counted)
    proven = [spin for spin in spins if spin.is_seen_iterating] or [spin for spin in spins if spin.must_be_iterating]
    if proven:
        outermost = proven[0]
        moved_at = outermost.samples[0].t if len(outermost.samples) < len(samples) else None
        return Motion(outermost.samples, moved_at, outermost.loop, outermost.depth)

    for index in reversed(range(1, len(samples))):
        before, after = samples[index - 1], samples[index]
        if stacks_differ(before, after) or moved_data(before, after, samples):
            is_doubtful = any(spin.is_innermost or spin.iterations for spin in spins)
            return Motion(samples[index:], after.t, is_doubtful=is_doubtful, is_training=_has_trained(before, after))
    return Motion(samples)


def _possible_spins(samples: Sequence[ThreadSample], steps_are_counted: bool) -> list[Spin]:
    spins = [
        find_spin(samples, depth, loop, steps_are_counted)
        for depth, frame in enumerate(samples[-1].frames)
        for loop in frame.loops
        if loop.open_ended
    ]
    return [spin for spin in spins if spin]


def _has_trained(before: ThreadSample, after: ThreadSample) -> bool:
    changed_numbers = (
        name
        for old, new in shared_calls(before, after)
        if is_users(old.file)
        for name in changed_locals(old, new) & set(new.numbers)
    )
    return is_training(before.frames) or any(map(_TRAINING_COUNTER.search, changed_numbers))
