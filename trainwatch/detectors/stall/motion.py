"""Whether a thread gets further, goes round in a loop, or stands still.

Python code that runs is taken for finite work unless an open-ended loop is seen to turn with nothing to show for it.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import groupby, pairwise

from trainwatch.ecosystem.frames import has_tag
from trainwatch.ecosystem.tags import Tag
from trainwatch.history.step_frames import is_training
from trainwatch.history.threads import ThreadHistory, ThreadSample
from trainwatch.model.stacks import Frame, Loop
from trainwatch.parse.user_code import is_standard, is_users, users_depth

TURNS_TO_BELIEVE = 3
SAMPLES_TO_BELIEVE = 5
DOZING_SHARE = 0.7
NEIGHBOURS = 7
SMALL_LOOP_LINES = 2
FILE_ADVANCE_BYTES = 1 << 15  # between two looks; more than a retry loop logs
STDIO_BLOCK_BYTES = 4096  # more than a progress meter writes between two looks

_COUNTS_WORK = re.compile(r"(?i)step|iter(?!ator)|epoch|batch|episode|update|frames|tokens|processed|seen|written")
_PACED_BY_CLOCK = re.compile(r"sleep\(.*(?:max\(|\w\s*-\s*\w)")


@dataclass(frozen=True)
class Motion:
    samples: Sequence[ThreadSample]  # since it last got further
    moved_at: float | None = None  # None: not in any sight that is kept
    loop: Loop | None = None  # the one that it goes round in
    depth: int = 0  # of that loop's frame
    doubtful: bool = False  # it moved, but in a loop that may yet prove endless
    counts_work: bool = False  # a training loop was seen to advance

    @property
    def running_share(self) -> float:
        return sum(each.thread.state == "R" for each in self.samples) / len(self.samples)

    @property
    def may_spin(self) -> bool:
        """A few more sights could show that its movement leads nowhere."""
        frames = self.samples[-1].frames
        loops = [frame.loops[-1] for frame in frames if frame.loops and is_users(frame.file)]
        return self.doubtful or any(each.open_ended for each in loops[-1:])

    @property
    def dozing(self) -> bool:
        return dozes(self.samples)


def motion_of(thread_history: ThreadHistory, steps_are_counted: bool) -> Motion:
    samples = (
        [each for each in thread_history.samples if each.frames]
        if thread_history.last.frames
        else list(thread_history.samples)
    )
    last = samples[-1]
    spins = [
        spin
        for depth, frame in enumerate(last.frames)
        for loop in frame.loops
        if loop.open_ended and (spin := _Spin.of(samples, depth, loop, steps_are_counted))
    ]
    believed = [spin for spin in spins if spin.turns_itself] or [spin for spin in spins if spin.turns_within]
    if believed:
        spin = believed[0]
        moved_at = spin.samples[0].t if len(spin.samples) < len(samples) else None
        return Motion(spin.samples, moved_at, spin.loop, spin.depth)
    for index in reversed(range(1, len(samples))):
        before, after = samples[index - 1], samples[index]
        if _differ(before, after) or _was_served(before, after, samples):
            doubtful = any(spin.is_innermost or spin.turns for spin in spins)
            return Motion(samples[index:], after.t, doubtful=doubtful, counts_work=_counts_work(before, after))
    return Motion(samples)


def dozes(samples: Sequence[ThreadSample]) -> bool:
    """Mostly asleep by choice. A sleep that fills a step up to a set length is part of the work."""
    return sum(_naps(each) for each in samples) >= DOZING_SHARE * len(samples)


def values(frame: Frame) -> dict[str, object]:
    return {**frame.numbers, **frame.texts, **frame.objects}


def moving_locals(samples: Sequence[ThreadSample], depth: int) -> set[str]:
    """Of the frame at that depth, and of the user's frames below it."""
    return {
        name
        for before, after in pairwise(samples)
        for level, (a, b) in enumerate(_same_calls(before, after))
        if level == depth or (level > depth and not is_standard(a.file))
        for name in _changed(a, b)
    }


class _Spin:
    """The sights in which a thread stayed in one open-ended loop, with no headway."""

    def __init__(self, samples: Sequence[ThreadSample], depth: int, loop: Loop) -> None:
        self.samples, self.depth, self.loop = samples, depth, loop
        self.turns = [index for index in range(1, len(samples)) if self._turned(index)]
        inner = [self._inner_loops(each) for each in samples]
        around_all = set.intersection(*(set(each) for each in inner))
        # A `for` over nothing is never seen past its header.
        frames = [each.frames[-1] for each in samples]
        never_entered = all(frame == frames[0] and frame.text.startswith("for ") for frame in frames)
        self.is_innermost = len(around_all) <= never_entered

    @classmethod
    def of(cls, samples: Sequence[ThreadSample], depth: int, loop: Loop, steps_are_counted: bool) -> "_Spin | None":
        start = len(samples) - 1
        while start > 0 and _in_same_run(samples[start - 1], samples[start], depth, loop):
            start -= 1
        run = samples[start:]
        # Headway that has ended still leaves the sights since then.
        steps = range(len(run) - 1, 0, -1)
        run = run[next((each for each in steps if _makes_headway(run, each, depth, loop, steps_are_counted)), 0) :]
        return cls(run, depth, loop) if len(run) > 1 else None

    @property
    def turns_itself(self) -> bool:
        if len(self.turns) < TURNS_TO_BELIEVE:
            return False
        # Turns long ago, and one place ever since: it is stuck inside the loop, not going round it.
        usual_gap = self.turns[-1] / len(self.turns)
        since = self.samples[self.turns[-1] :]
        return len(since) <= max(SAMPLES_TO_BELIEVE, 3 * usual_gap) or (self.is_innermost and self._is_restless(since))

    @property
    def turns_within(self) -> bool:
        """No turn could be seen, but the thread keeps running and no other loop would explain that."""
        recent = self.samples[-2 * SAMPLES_TO_BELIEVE :]
        return self.is_innermost and len(recent) >= SAMPLES_TO_BELIEVE and self._is_restless(recent)

    def _is_restless(self, samples: Sequence[ThreadSample]) -> bool:
        places = [_place(each) for each in samples]
        if any(place != places[i - 1] and place in places[: i - 1] for i, place in enumerate(places) if i > 1):
            return True
        if sum(_differ(*pair) for pair in pairwise(samples)) >= TURNS_TO_BELIEVE and len(set(places)) == 1:
            return True
        if dozes(samples):
            woke = samples[0].thread.wakeups != samples[-1].thread.wakeups
            return woke or (len(samples[-1].frames) == self.depth + 1 and self.loop.last - self.loop.first < 12)
        # `while not self.ready: pass` never seems to leave its line, and calls nothing that could be stuck.
        frame = samples[-1].frames[-1]
        on_loop = len(samples[-1].frames) == self.depth + 1 and all(each.thread.state == "R" for each in samples)
        # Long calls into a framework let go of the GIL.
        has_gil, small = (
            all(each.thread.has_gil for each in samples),
            self.loop.last - self.loop.first <= SMALL_LOOP_LINES,
        )
        if small and not self.loop.has_exit:
            return on_loop
        return on_loop and ("(" not in frame.text or (has_gil and (small or frame.line == self.loop.first)))

    def _inner_loops(self, sample: ThreadSample) -> list[tuple[int, Loop]]:
        own = sample.frames[self.depth].loops
        inner = [(self.depth, each) for each in own[own.index(self.loop) + 1 :]]
        return inner + [(d, each) for d, frame in enumerate(sample.frames) if d > self.depth for each in frame.loops]

    def _turned(self, index: int) -> bool:
        before, after = self.samples[index - 1], self.samples[index]
        a, b = before.frames[self.depth], after.frames[self.depth]
        if _changed(a, b) & set(self.loop.assigned):
            return True
        shared = [each for each in self._inner_loops(before) if each in self._inner_loops(after)]
        if not shared:
            return b.line < a.line
        depth, inner = shared[0]
        if inner.open_ended or not inner.counters:
            return False
        # The loop inside began again.
        name = inner.counters[0]
        seen = [_plain(each.frames[depth], name) for each in self.samples[: index + 1] if len(each.frames) > depth]
        if seen[-1] is None or seen[-2] is None:
            return False
        return seen[-1] < seen[-2] if inner.ordered else seen[-1] != seen[-2] and seen[-1] in seen[:-2]


def _makes_headway(run: Sequence[ThreadSample], index: int, depth: int, loop: Loop, steps_are_counted: bool) -> bool:
    """Between that sight and the one before. Those around them tell a count from a random draw."""
    samples = run[max(0, index - NEIGHBOURS) : index + NEIGHBOURS]
    frames = [each.frames[depth] for each in samples]
    before, after = run[index - 1], run[index]
    changed = _changed(before.frames[depth], after.frames[depth])
    polls = dozes(samples)
    if not is_users(frames[0].file):
        # A library's loop is an engine for the work of others, unless it does nothing but sleep and retry.
        return not (polls and (users_depth(after.frames) or 0) < depth)
    if changed & set(loop.taken) or _advanced_in_file(before, after):
        return True
    if not steps_are_counted and _differ(before, after) and any(is_training(each.frames) for each in samples):
        return True
    if polls and (loop.retries or loop.watches):
        return False
    for name in changed & {*loop.counters, *filter(_COUNTS_WORK.search, loop.assigned)}:
        numbers = [frame.numbers[name] for frame in frames if name in frame.numbers]
        if loop.bounded or (numbers and numbers in (sorted(numbers), sorted(numbers, reverse=True))):
            return True
    unseen = not any(name in frame.numbers for frame in frames for name in loop.counters)
    if loop.bounded and unseen:
        return True
    return not polls and _was_served(before, after, samples)


def _in_same_run(before: ThreadSample, after: ThreadSample, depth: int, loop: Loop) -> bool:
    calls = _same_calls(before, after)
    if len(calls) <= depth or loop not in calls[depth][0].loops:
        return False
    a, b = calls[depth]
    if (_changed(a, b) & {*a.numbers, *a.texts}) - {*loop.changes}:
        return False  # another call of the same function: what this loop never touches has changed
    for level, (a, b) in enumerate(calls[: depth + 1]):
        outer = a.loops[: a.loops.index(loop)] if level == depth else a.loops
        if any(_changed(a, b) & set(each.counters) for each in outer if not each.open_ended):
            return False
    return True


def _same_calls(before: ThreadSample, after: ThreadSample) -> list[tuple[Frame, Frame]]:
    """The frames that both stacks share, down to the first whose line differs."""
    calls = []
    for a, b in zip(before.frames, after.frames, strict=False):
        if (a.file, a.function) != (b.file, b.function):
            break
        calls.append((a, b))
        if a.line != b.line:
            break
    return calls


def _differ(before: ThreadSample, after: ThreadSample) -> bool:
    if not (before.frames and after.frames):
        return False
    return _place(before) != _place(after) or any(_changed(a, b) for a, b in _same_calls(before, after))


def _counts_work(before: ThreadSample, after: ThreadSample) -> bool:
    names = (name for a, b in _same_calls(before, after) if is_users(a.file) for name in _changed(a, b) & {*b.numbers})
    return is_training(before.frames) or any(re.search("step|epoch", name) for name in names)


def _was_served(before: ThreadSample, after: ThreadSample, around: Sequence[ThreadSample]) -> bool:
    """It is in the same call again, but data has come or gone meanwhile."""
    a, b = before.thread, after.thread
    if _advanced_in_file(before, after):
        return True
    if _downloads(before, after):
        return True
    if a.state == b.state == "R":
        return (b.io_bytes or 0) - (a.io_bytes or 0) >= FILE_ADVANCE_BYTES
    wait = b.wait or a.wait
    if wait is None or a.wakeups is None or b.wakeups is None or wait.call in ("sleep", "child", "other", "frozen"):
        return False
    if wait.timed is False or wait.call == "file":
        return b.wakeups - a.wakeups >= 1 + (wait.call == "futex")
    if not wait.timeout_s or b.wakeups == a.wakeups:
        return False
    # It woke more often than its timeout explains.
    near = [each for each in around if abs(each.t - after.t) <= 3 * max(wait.timeout_s, after.t - before.t)]
    near = [each for each in near if each.thread.wait and each.thread.wait.fds == wait.fds] or [after]
    woke = (near[-1].thread.wakeups or 0) - (near[0].thread.wakeups or 0)
    return woke > 3 * (near[-1].t - near[0].t) / wait.timeout_s + 3


def _downloads(before: ThreadSample, after: ThreadSample) -> bool:
    """It waits on a socket, and writes what comes, however slowly. The kernel does not count what recv() brings."""
    wait = after.thread.wait or before.thread.wait
    if wait is None or not any("socket to" in each for each in wait.targets):
        return False
    if after.frames:  # a Python's retry loop may log that much, and its other waits show when they are served
        return _advanced_in_file(before, after, STDIO_BLOCK_BYTES)
    return (after.thread.io_bytes or 0) - (before.thread.io_bytes or 0) >= STDIO_BLOCK_BYTES


def _advanced_in_file(before: ThreadSample, after: ThreadSample, least_bytes: int = FILE_ADVANCE_BYTES) -> bool:
    if (after.thread.io_bytes or 0) - (before.thread.io_bytes or 0) < least_bytes:
        return False
    positions = {(each.fd, each.target): each.position for each in before.process.files if each.fd > 2}
    return any(
        each.position - earlier >= least_bytes
        for each in after.process.files
        if each.position is not None and (earlier := positions.get((each.fd, each.target))) is not None
        if not each.target.endswith((".log", ".out", ".err"))
    )


def _naps(sample: ThreadSample) -> bool:
    wait, text = sample.thread.wait, sample.frames[-1].text if sample.frames else ""
    if _PACED_BY_CLOCK.search(text):
        return False
    if wait is not None and wait.call == "sleep":
        return True
    # Event.wait(5) is a sleep too.
    waits_a_while = bool(wait and wait.timed) and len(sample.frames) > 2 and sample.frames[-2].name == "wait"
    return sample.thread.state != "R" and ("sleep(" in text or waits_a_while)


def _place(sample: ThreadSample) -> tuple[tuple[str, int], ...]:
    frames = list(sample.frames)
    while len(frames) > 1 and is_standard(frames[-1].file) and has_tag(frames[-1], Tag.WAIT_INTERNALS):
        frames.pop()
    # A function that retries by calling itself goes deeper, but not further.
    return tuple(place for place, _ in groupby((frame.file, frame.line) for frame in frames))


def _changed(a: Frame, b: Frame) -> set[str]:
    if a is b:
        return set()
    old, new = values(a), values(b)
    return {name for name in old.keys() & new.keys() if old[name] != new[name]}


def _plain(frame: Frame, name: str) -> float | None:
    return frame.numbers.get(name, frame.texts.get(name))
