"""Turns py-spy's folded stacks into the share of a process's time in each phase and line."""

import functools
from collections import defaultdict
from collections.abc import Callable, Sequence

from msgspec.structs import replace

from trainwatch.ecosystem.debug_switches import switches_seen_in
from trainwatch.ecosystem.frames import line_has_tag, passes_through
from trainwatch.ecosystem.tags import LineTag, Tag
from trainwatch.model.phases import MODEL_PHASES, ProcessProfile, Slice
from trainwatch.model.stacks import Frame
from trainwatch.parse.cut_stacks import SampledStack, completed
from trainwatch.parse.evaluation_loops import lines_of_evaluation_loops
from trainwatch.parse.folded import own_named_frames, stacks_by_thread
from trainwatch.parse.logged_values import lines_only_logged
from trainwatch.parse.phases import Callers, callers_in, work_in
from trainwatch.parse.source import describe_line, is_in_training_loop
from trainwatch.parse.user_code import is_users, library_frames, package_of, users_depth

# These keep a recorded profile small. The time of the other lines is kept by phase, without its place.
LINES_KEPT = 32
BACKGROUND_LINES_KEPT = 8
SHARE_DIGITS = 4

_IDLE = Tag.QUEUE_GET | Tag.QUEUE_PUT | Tag.EVENT_WAIT | Tag.THREAD_JOIN | Tag.WAIT_INTERNALS

Quote = Callable[[Frame], Frame]
SourceOf = Callable[[str], Sequence[str]]


def profile_in(folded: str, pid: int, cwd: str, quote: Quote, source_of: SourceOf) -> ProcessProfile | None:
    """Returns None if there are no samples. `quote` adds its text to a frame, and `source_of` reads a whole file."""
    threads = {
        thread: [SampledStack(own_named_frames(frames), samples) for frames, samples in completed(stacks)]
        for thread, stacks in stacks_by_thread(folded, cwd).items()
    }
    if not threads:
        return None
    main = _training_thread(threads)
    stacks = threads.pop(main)
    samples = sum(stack.samples for stack in stacks)
    # A stack that was cut short, and could not be completed, says nothing. The others stand for it.
    read = [stack for stack in stacks if stack.frames] or stacks
    read_samples = sum(stack.samples for stack in read)
    callers = callers_in((stack.frames for stack in read), lambda frame: quote(frame).text)
    logged_lines = functools.cache(lambda file: lines_only_logged(source_of(file)))
    evaluation_lines = functools.cache(lambda file: lines_of_evaluation_loops(source_of(file)))
    callers = callers._replace(
        is_only_logged=lambda frame: frame.line in logged_lines(frame.file),
        is_in_evaluation_loop=lambda frame: frame.line in evaluation_lines(frame.file),
    )
    background = [
        part for stacks in threads.values() for part in _background(stacks, samples, callers, quote, source_of)
    ]
    marks: dict[str, float] = defaultdict(float)
    for stack in read:
        for key in switches_seen_in(stack.frames):
            marks[key] += stack.samples / read_samples
    slices = _slices(read, read_samples, callers, quote)
    return ProcessProfile(
        pid,
        round(samples),
        _with_rest(slices),
        sorted(background, key=lambda part: -part.share)[:BACKGROUND_LINES_KEPT],
        {key: round(share, SHARE_DIGITS) for key, share in marks.items()},
        is_in_training_loop=all(part.phase != "backward" for part in slices) and _source_trains(read, source_of),
    )


def slice_of(frames: Sequence[Frame], callers: Callers, quote: Quote = lambda frame: frame) -> Slice:
    """Describes one stack, as a slice with no share."""
    work = work_in(frames, callers, lambda frame: quote(frame).text)
    depth = users_depth(frames)
    place = None if depth is None else quote(frames[depth])
    called = library_frames(frames)
    reads_device = passes_through(called[-1:], Tag.READS_DEVICE) or bool(
        place and not called and line_has_tag(place.text, LineTag.GPU_SYNC | LineTag.GPU_READ)
    )
    packages = [] if work.phase in MODEL_PHASES else list(filter(None, (package_of(at.file) for at in called)))
    library = max(packages, key=packages.count, default="")
    return Slice(work.phase, 0.0, place, work.task, reads_device, library)


def _source_trains(stacks: list[SampledStack], source_of: SourceOf) -> bool:
    """The slower the rest of a step is, the likelier it is that all samples miss its backward()."""
    frames = max(stacks, key=lambda stack: stack.samples).frames
    return any(is_in_training_loop(source_of(at.file), at.line, at.name) for at in frames if is_users(at.file))


def _training_thread(threads: dict[str, list[SampledStack]]) -> str:
    """Returns the thread that makes the steps, as a worker of Ray Train does beside its main one."""

    def likelihood(thread: str) -> tuple[bool, bool, float]:
        stacks = threads[thread]
        is_python_thread = any(stack.frames and stack.frames[0].file.endswith("/threading.py") for stack in stacks)
        is_rooted = any(stack.frames and stack.frames[0].name in ("<module>", "_bootstrap") for stack in stacks)
        trains = is_rooted and bool(callers_in((stack.frames for stack in stacks), lambda _: "").of_step)
        return trains, not is_python_thread and is_rooted, sum(stack.samples for stack in stacks)

    return max(threads, key=likelihood)


def _background(
    stacks: list[SampledStack], total: float, callers: Callers, quote: Quote, source_of: SourceOf
) -> list[Slice]:
    """Describes the user's code in one other thread. If it fills a queue and runs no model, it makes batches."""
    working = [stack for stack in stacks if _works_for_user(stack.frames)]
    slices = _slices(working, total, callers, quote)
    if not slices or any(part.phase in MODEL_PHASES or part.task == "simulation" for part in slices):
        return slices
    frames = max(working, key=lambda stack: stack.samples).frames
    entry = next(frame for frame in frames if is_users(frame.file))
    code = describe_line(source_of(entry.file), entry.line, entry.name)
    if code is None or "put" not in code.uses:
        return slices
    return [
        replace(part, phase="data_loading") if (part.phase, part.task) == ("other", "") else part for part in slices
    ]


def _works_for_user(frames: list[Frame]) -> bool:
    return users_depth(frames) is not None and not passes_through(library_frames(frames), _IDLE)


def _slices(stacks: list[SampledStack], total: float, callers: Callers, quote: Quote) -> list[Slice]:
    """Returns one slice for each line and phase, the largest first."""
    samples: dict[tuple[object, ...], float] = defaultdict(float)
    examples: dict[tuple[object, ...], Slice] = {}
    for stack in stacks:
        part = slice_of(stack.frames, callers, quote)
        line = part.place and (part.place.file, part.place.line)
        key = (part.phase, part.task, part.reads_device, part.library, line)
        samples[key] += stack.samples
        examples[key] = part
    slices = [replace(part, share=round(samples[key] / total, SHARE_DIGITS)) for key, part in examples.items()]
    return sorted(slices, key=lambda part: -part.share)


def _with_rest(slices: list[Slice]) -> list[Slice]:
    rest: dict[Slice, float] = defaultdict(float)
    for part in slices[LINES_KEPT:]:
        rest[Slice(part.phase, 0.0, task=part.task)] += part.share
    return [*slices[:LINES_KEPT], *(replace(part, share=round(share, SHARE_DIGITS)) for part, share in rest.items())]
