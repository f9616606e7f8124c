"""Completes the stacks of a profile that lost their outer frames.

py-spy reads a stack while the process changes it, so it may see only the innermost calls. Left alone, their time would
go to a line of some library, and be missing from the user's line that called it.
"""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterator, Sequence
from typing import NamedTuple

from trainwatch.ecosystem.libraries import python
from trainwatch.model.stacks import Frame
from trainwatch.parse.user_code import users_depth


class SampledStack(NamedTuple):
    """A stack, with the outermost frame first, and the number of samples that showed it."""

    frames: list[Frame]
    samples: float


_Callers = dict[Hashable, list[SampledStack]]


def completed(stacks: Sequence[SampledStack]) -> Iterator[SampledStack]:
    """Yields the stacks, with the samples of each cut one shared among the callers that whole stacks show for it.

    A cut stack that has no such caller and none of the user's frames is left with no frames at all.
    """
    whole, cut = _whole_and_cut(stacks)
    yield from whole
    by_function = _callers(whole, _function)
    by_folder = _callers(whole, _folder)
    for frames, samples in cut:
        has_users_code = users_depth(frames) is not None
        callers = next(filter(None, (by_function.get(_function(frame)) for frame in frames)), None)
        if callers is None and not has_users_code:
            callers = by_folder.get(_folder(frames[0]))
        if callers:
            total = sum(caller.samples for caller in callers)
            for caller in callers:
                yield SampledStack([*caller.frames, *frames], samples * caller.samples / total)
        else:
            yield SampledStack(frames if has_users_code else [], samples)


def _whole_and_cut(stacks: Sequence[SampledStack]) -> tuple[list[SampledStack], list[SampledStack]]:
    called = {_function(frame) for stack in stacks for frame in stack.frames[1:]}
    whole, cut = [], []
    for stack in stacks:
        outermost = stack.frames[0]
        # A thread that compiled code has started has no root, and may begin in any function of the user's.
        is_entry = _function(outermost) not in called and users_depth(stack.frames) is not None
        if outermost.name in python.ROOT_FUNCTIONS or is_entry:
            whole.append(stack)
        else:
            cut.append(stack)
    return whole, cut


def _callers(whole: Sequence[SampledStack], key_of: Callable[[Frame], Hashable]) -> _Callers:
    """Returns, for each key, the frames that lead to its first frame in each stack."""
    callers = defaultdict(list)
    for frames, samples in whole:
        first_depth: dict[Hashable, int] = {}
        for depth, frame in enumerate(frames):
            first_depth.setdefault(key_of(frame), depth)
        for key, depth in first_depth.items():
            callers[key].append(SampledStack(frames[:depth], samples))
    return callers


def _function(frame: Frame) -> tuple[str, str]:
    return frame.file, frame.name


def _folder(frame: Frame) -> str:
    """Returns the folder of a package's file. A top-level module is unrelated to its neighbours, and stands alone."""
    folder = frame.file.rpartition("/")[0]
    is_top_level = folder.rpartition("/")[2].startswith(("python", "site-", "dist-"))
    return frame.file if is_top_level else folder
