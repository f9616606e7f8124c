"""Mends the stacks of a profile that lost their outer frames.

py-spy reads a stack while the process changes it, so it may see only the innermost calls. Left alone, their time would
go to a line of some library, and be missing from the user's line that called it.
"""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterator, Sequence

from trainwatch.model.stacks import Frame
from trainwatch.parse.user_code import users_depth

Weighted = tuple[list[Frame], float]  # The frames, outermost first, and the number of samples.

_ROOTS = ("<module>", "_run_module_as_main", "_bootstrap")


def mended(stacks: Sequence[Weighted]) -> Iterator[Weighted]:
    """A cut stack's samples are shared among the callers that whole stacks show for it, in their proportions.

    One that has no such caller and none of the user's frames is left with no frames at all.
    """
    called = {_function(frame) for frames, _ in stacks for frame in frames[1:]}
    whole, cut = [], []
    for frames, samples in stacks:
        # A thread that compiled code has started has no root, and may begin in any function of the user's.
        is_entry = _function(frames[0]) not in called and users_depth(frames) is not None
        if frames[0].name in _ROOTS or is_entry:
            whole.append((frames, samples))
        else:
            cut.append((frames, samples))
    yield from whole
    by_function, by_folder = _callers(whole, _function), _callers(whole, _folder)
    for frames, samples in cut:
        callers = next(filter(None, (by_function.get(_function(each)) for each in frames)), None)
        if callers is None and users_depth(frames) is None:
            callers = by_folder.get(_folder(frames[0]))
        if callers:
            total = sum(weight for _, weight in callers)
            yield from (([*outer, *frames], samples * weight / total) for outer, weight in callers)
        else:
            yield ([] if users_depth(frames) is None else frames), samples


def _callers(whole: Sequence[Weighted], key_of: Callable[[Frame], Hashable]) -> dict[Hashable, list[Weighted]]:
    callers = defaultdict(list)
    for frames, samples in whole:
        first_depth = {key_of(frame): depth for depth, frame in reversed(list(enumerate(frames)))}
        for key, depth in first_depth.items():
            callers[key].append((frames[:depth], samples))
    return callers


def _function(frame: Frame) -> tuple[str, str]:
    return frame.file, frame.name


def _folder(frame: Frame) -> str:
    """A package's files call each other, but the modules at the top of the standard library are unrelated."""
    folder = frame.file.rpartition("/")[0]
    return frame.file if folder.rpartition("/")[2].startswith(("python", "site-", "dist-")) else folder
