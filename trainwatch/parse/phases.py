"""Says in which phase of a run a stack is.

A library's frames decide where they can. The user's own code is known by the names of its functions and by its lines,
but only below the training loop: the function around the loop may have any name.
"""

from collections.abc import Callable, Collection, Iterable, Sequence
from itertools import pairwise
from typing import NamedTuple

from trainwatch.ecosystem.frames import has_tag, is_in_collective, line_has_tag, passes_through
from trainwatch.ecosystem.tags import LineTag, Tag
from trainwatch.model.phases import MODEL_PHASES, RunPhase, Task
from trainwatch.model.stacks import Frame
from trainwatch.parse.user_code import is_users, library_frames, users_depth

Function = tuple[str, str]  # This is a file and a name.
TextOf = Callable[[Frame], str]

_BACKWARD = Tag.BACKWARD | Tag.AUTOGRAD_ENGINE | Tag.DIFFERENTIATES
_UPDATES_WEIGHTS = _BACKWARD | Tag.OPTIMIZER_STEP | Tag.TRAINING_STEP
_LOADS = Tag.LOADER | Tag.LOADER_INTERNALS | Tag.NATIVE_LOADER | Tag.LOADER_WORKER
_KEEPS_RESULTS = Tag.SAVING | Tag.WRITES_STATE | Tag.PLOTTING | Tag.LOGGING
_SIDE_PURPOSES = _KEEPS_RESULTS | Tag.SCORING | Tag.EVALUATING | Tag.VALIDATING
_MODEL = Tag.FORWARD | Tag.RUNS_MODEL | Tag.LOSS | Tag.AWAITS_RESULT
_WAITS_FOR_RANKS = LineTag.COLLECTIVE | LineTag.COLLECTIVE_WAIT
_WAITS = Tag.QUEUE_GET | Tag.PROCESS_QUEUE_GET | Tag.POOL_WAIT | Tag.FUTURE_WAIT | Tag.REMOTE_WAIT | Tag.EVENT_WAIT
_ALSO_IN_EVALUATION = ("data_loading", "forward", "compute", "evaluation")


class Work(NamedTuple):
    phase: RunPhase
    task: Task = ""


# The outermost frame with one of these tags says what all the work below it is for.
_PURPOSES: tuple[tuple[Tag, Work], ...] = (
    (Tag.SAVING | Tag.WRITES_STATE, Work("checkpoints")),
    (Tag.PLOTTING, Work("logging", "plotting")),
    (Tag.LOGGING, Work("logging")),
    (Tag.SCORING, Work("evaluation", "metrics")),
    (Tag.VALIDATING, Work("evaluation", "validation")),
    (Tag.EVALUATING, Work("evaluation")),
    (Tag.SIMULATING | Tag.GENERATING, Work("other", "simulation")),
    (_LOADS | Tag.PREPARES_DATA, Work("data_loading")),
    (_BACKWARD, Work("backward")),
    (Tag.OPTIMIZER_STEP | Tag.UPDATES_WEIGHTS, Work("optimizer")),
    (Tag.FORWARD | Tag.TENSOR_CODE | Tag.LOSS, Work("forward")),
    (Tag.RUNS_GRAPH, Work("compute")),
)
_ANY_PURPOSE = Tag(sum({tag for tags, _ in _PURPOSES for tag in Tag if tag & tags}))
# Compiled functions have no frame, so only the line that calls them shows them.
_LINES: tuple[tuple[LineTag, Work], ...] = (
    (LineTag.COLLECTS_GARBAGE, Work("other", "garbage")),
    (LineTag.KEEPS_A_RATE, Work("other", "pacing")),
)


class Callers(NamedTuple):
    """What all the stacks of a profile together show about its functions."""

    of_step: Collection[Function] = ()  # These lead to a training step. The innermost ones are the training loop.
    of_model: Collection[Function] = ()
    is_only_logged: Callable[[Frame], bool] = lambda _: False  # It says that of the result of a frame's line.
    is_in_evaluation_loop: Callable[[Frame], bool] = lambda _: False


def callers_in(stacks: Iterable[Sequence[Frame]], text_of: TextOf) -> Callers:
    of_step: set[Function] = set()
    of_model: set[Function] = set()
    for frames in stacks:
        if (depth := _step_depth(frames, text_of)) is not None:
            of_step.update((frame.file, frame.name) for frame in frames[: depth + 1])
        if passes_through(frames, Tag.RUNS_MODEL):
            of_model.update((frame.file, frame.name) for frame in frames if is_users(frame.file))
    return Callers(of_step, of_model)


def _step_depth(frames: Sequence[Frame], text_of: TextOf) -> int | None:
    """Returns the depth of the innermost frame that updates the weights, or that calls a compiled step."""
    for depth in reversed(range(len(frames))):
        if has_tag(frames[depth], _UPDATES_WEIGHTS):
            return depth if has_tag(frames[depth], Tag.TRAINING_STEP) else depth - 1
    user = users_depth(frames)
    if user is None:
        return None
    called = frames[user + 1 :]
    if called and not passes_through(called, Tag.RUNS_GRAPH):
        return None
    # An evaluation and a simulator have steps too. A function such as train_and_evaluate is neither.
    outer = [frame for frame in frames[: user + 1] if not has_tag(frame, Tag.FITTING)]
    calls_step = line_has_tag(text_of(frames[user]), LineTag.CALLS_STEP) or passes_through(called, Tag.AWAITS_RESULT)
    return user if calls_step and not passes_through(outer, _SIDE_PURPOSES | _LOADS | Tag.SIMULATING) else None


def _loop_depth(frames: Sequence[Frame], training: Collection[Function]) -> int:
    """Returns the depth at which the stack leaves the way to a training step, or -1 if it never was on it."""
    if not training:
        return max((depth for depth, frame in enumerate(frames) if has_tag(frame, Tag.FITTING)), default=-1)
    leaves_at = (depth for depth, frame in enumerate(frames) if (frame.file, frame.name) not in training)
    return next(leaves_at, len(frames)) - 1


def work_in(frames: Sequence[Frame], callers: Callers, text_of: TextOf) -> Work:
    """Returns what a stack works on."""
    if passes_through(frames, Tag.COMPILING | Tag.TRACING):
        return Work("compilation")
    user = users_depth(frames)
    line = text_of(frames[user]) if user is not None else ""
    if is_in_collective(frames) or (user == len(frames) - 1 and line_has_tag(line, _WAITS_FOR_RANKS)):
        return Work("waiting_for_ranks")
    if work := next((work for tag, work in _LINES if line_has_tag(line, tag)), None):
        return work
    loop = _loop_depth(frames, callers.of_step)
    from_loop = frames[max(loop, 0) :]
    work = _by_purpose(frames[loop + 1 :])
    # Only the function that was seen to train is asked, since any other is known by its name.
    is_beside_step = callers.of_step and loop >= 0 and (work is None or work.phase in _ALSO_IN_EVALUATION)
    if is_beside_step and is_users(frames[loop].file) and callers.is_in_evaluation_loop(frames[loop]):
        return Work("evaluation", "validation")
    is_simulated = any(is_users(at.file) and line_has_tag(text_of(at), LineTag.STEPS_SIMULATOR) for at in from_loop)
    if is_simulated and (work is None or work.phase in ("data_loading", "forward", "compute")):
        return Work("other", "simulation")
    # A function that makes batches may use the framework's arithmetic, as a model does.
    may_be_loading = work is None or (
        work.phase in ("forward", "compute") and not passes_through(from_loop[1:], _MODEL)
    )
    if may_be_loading and from_loop and _makes_batch(from_loop, work is not None, callers, text_of(from_loop[0])):
        return _data_loading(from_loop[1:])
    if (work is None or work.phase in ("forward", "backward")) and _computes_metric(from_loop, callers):
        return Work("evaluation", "metrics")
    return work or _without_purpose(from_loop, line)


def _computes_metric(from_loop: Sequence[Frame], callers: Callers) -> bool:
    """Decides whether a known training loop, or anything that it calls, computes something only to log it."""
    return bool(callers.of_step) and any(
        is_users(frame.file)
        and callers.is_only_logged(frame)
        and (called.file, called.name) not in callers.of_model
        and not passes_through(from_loop[depth + 1 :], _MODEL)
        for depth, (frame, called) in enumerate(pairwise(from_loop))
    )


def _makes_batch(from_loop: Sequence[Frame], is_in_framework: bool, callers: Callers, statement: str) -> bool:
    """Decides by the loop's own statement. What runs the model to get a batch is the method, as self-play is."""
    branch = from_loop[1:]
    own = [(frame.file, frame.name) for frame in branch if is_users(frame.file)]
    # Programs iterate over all kinds of things, so without a model to take it, an item must be named like a batch.
    takes = LineTag.TAKES_BATCH | LineTag.TAKES_ITEM if callers.of_step or callers.of_model else LineTag.TAKES_BATCH
    if not line_has_tag(statement, takes) or any(function in callers.of_model for function in own[:1]):
        return False
    return bool(own) if is_in_framework else bool(branch) or "next(" in statement


def _by_purpose(branch: Sequence[Frame]) -> Work | None:
    """Judges by the frames below the training loop."""
    first = next((depth for depth, frame in enumerate(branch) if has_tag(frame, _ANY_PURPOSE)), None)
    if first is None:
        return None
    below = branch[first:]
    work, *others = _purposes_of(below[0])
    runs_model = work.phase == "forward" or work in (Work("evaluation"), Work("other", "simulation"))
    if runs_model and passes_through(branch[:first], Tag.CALLBACK):
        return Work("evaluation", "validation")  # The training does not learn from a callback's samples or episodes.
    if work.phase == "data_loading":
        return _data_loading(below)
    if not has_tag(below[0], _SIDE_PURPOSES):
        return (_in_hook(below) if work.phase in MODEL_PHASES else None) or work
    # A name such as evaluate_and_save leaves it to the functions that it calls.
    deeper = next((frame for frame in below[1:] if has_tag(frame, _SIDE_PURPOSES)), None)
    is_mixed = bool(others) and has_tag(below[0], Tag.WRITES_STATE | Tag.LOGGING)
    if deeper and (is_mixed or work == Work("evaluation")):
        work = _purposes_of(deeper)[0]
    return _side_work(work, below)


def _in_hook(frames: Sequence[Frame]) -> Work | None:
    """Finds logging or saving inside a model, by a library's frame. A model's own functions may have any name."""
    for depth, frame in enumerate(frames):
        if has_tag(frame, _KEEPS_RESULTS) and not is_users(frame.file):
            return _side_work(_purposes_of(frame)[0], frames[depth:])
    return None


def _purposes_of(frame: Frame) -> list[Work]:
    return [work for tags, work in _PURPOSES if has_tag(frame, tags)]


def _side_work(work: Work, frames: Sequence[Frame]) -> Work:
    if passes_through(frames, Tag.EVALUATING | Tag.VALIDATING) and work.phase == "evaluation":
        return work
    # A logger that is handed a value which is not ready yet waits for the step that computes it.
    if passes_through(library_frames(frames), Tag.AWAITS_RESULT):
        return Work("compute")
    if work.task == "metrics" and passes_through(frames, Tag.LOSS):
        return Work("forward")
    return Work("logging", "plotting") if passes_through(frames, Tag.PLOTTING) else work


def _data_loading(frames: Sequence[Frame]) -> Work:
    if passes_through(frames, Tag.SIMULATING):
        return Work("other", "simulation")
    if passes_through(frames, Tag.CHANGES_WORKERS):
        return Work("data_loading", "new_workers")
    if passes_through(library_frames(frames), Tag.LOADER_PROCESS_WAIT | Tag.NATIVE_LOADER | _WAITS):
        return Work("data_loading", "awaits_batch")
    # A model that labels or embeds the samples is part of the method, as a teacher is.
    return Work("forward") if passes_through(frames, Tag.RUNS_MODEL) else Work("data_loading")


def _without_purpose(from_loop: Sequence[Frame], line: str) -> Work:
    """Judges a stack that has no telling frame by where it was called from, and by the user's last line."""
    branch = from_loop[1:]
    if passes_through(branch, Tag.COPYING):
        return Work("other", "copying")
    if passes_through(branch, Tag.CALLBACK) and any(is_users(frame.file) for frame in branch):
        return Work("other", "pacing" if line_has_tag(line, LineTag.SLEEPS) else "callback")
    if not library_frames(from_loop) and (work := _by_own_line(line)):
        return work
    if passes_through(from_loop, Tag.TRAINING_STEP) and not line_has_tag(line, LineTag.SLEEPS):
        return Work("forward")
    return Work("other")


def _by_own_line(line: str) -> Work | None:
    if line_has_tag(line, LineTag.CALLS_STEP | LineTag.AWAITS_RESULT):
        return Work("compute")
    if line_has_tag(line, LineTag.WRITES_STATE):
        return Work("checkpoints")
    return Work("logging") if line_has_tag(line, LineTag.PRINTS) else None
