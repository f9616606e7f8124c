"""Remembers the largest tensor that each variable of the training loop has held. The syntax is that of Python 3.6.

A batch need not come from a DataLoader, but some variable has it when the optimizer steps. Only shapes are kept.
"""

from collections import UserDict
from itertools import islice

MYPY = False
if MYPY:
    from typing import Any  # noqa: F401

    probe = None  # type: Any

_tensors = probe.load("trainwatch_tensors")
_objects = probe.load("trainwatch_objects")
_torch = _tensors.torch

_NAMES_IN_LIBRARIES = frozenset(("batch", "inputs"))  # The loops of Lightning and Transformers use these.
# These bound the time that a look takes, and the memory for a job that has ever new loops.
_ENTRIES_SEARCHED = 8
_DEPTH_SEARCHED = 2
_VARIABLES_SEARCHED = 300
_VARIABLES_KEPT = 200
# Most jobs have batches of one size. Once so many looks in a row have shown that, most chances to look are let pass.
_SAME_FOR_FIXED, _FIXED_LOOK_EVERY = 16, 4


def variables_of(frame):
    # type: (Any) -> Any
    """Returns a frame's own variables as pairs. Those of a module's top level are its globals."""
    is_top_level = frame.f_code.co_name == "<module>"
    pairs = list(dict.items(frame.f_globals)) if is_top_level else _objects.locals_of(frame) or []
    return _objects.with_ordinary_names(pairs[-_VARIABLES_SEARCHED:])


def entries_of(value):
    # type: (Any) -> Any
    """Returns the last entries of a list or a tuple, or the first of a mapping. A tokenizer's batch is a UserDict."""
    cls = type(value)
    if cls is list:
        return value[-_ENTRIES_SEARCHED:]
    if issubclass(cls, tuple):
        return tuple.__getitem__(value, slice(-_ENTRIES_SEARCHED, None))
    if issubclass(cls, dict):
        return list(islice(dict.values(value), _ENTRIES_SEARCHED))
    if type.__subclasscheck__(UserDict, cls):
        return entries_of(object.__getattribute__(value, "__dict__").get("data"))
    return ()


def tensors_in(value, depth=0):
    # type: (Any, int) -> Any
    if type(value) is _torch.Tensor:
        return [value]
    entries = entries_of(value) if depth < _DEPTH_SEARCHED else ()
    return [tensor for entry in entries for tensor in tensors_in(entry, depth + 1)]


def _may_be_batch(tensor):
    # type: (Any) -> bool
    """A plain row of floats is a record, such as the losses so far."""
    return not (tensor.requires_grad or tensor.is_nested or (tensor.dim() < 2 and tensor.is_floating_point()))


def _inputs_in(frames, read_variables=variables_of):
    # type: (Any, Any) -> Any
    """Yields a key for each variable that holds data, with the size and the shape of its largest tensor."""
    for frame in frames:
        code = frame.f_code
        is_users = _objects.is_users(code.co_filename)
        if not is_users and _NAMES_IN_LIBRARIES.isdisjoint(code.co_varnames):
            continue
        for name, value in read_variables(frame):
            tensors = tensors_in(value) if is_users or name in _NAMES_IN_LIBRARIES else ()
            inputs = [tensor for tensor in tensors if _may_be_batch(tensor)]
            if inputs:
                largest = max(inputs, key=_torch.Tensor.numel)
                yield (code.co_filename, code.co_name, name), largest.numel(), list(largest.shape)


class BatchSizes(object):
    def __init__(self):
        # type: () -> None
        self._largest = {}  # type: Any  # Each entry is a size, its shape, and the counts of looks and of rises.
        self._last_sizes = None  # type: Any
        self._times_the_same = 0

    def note(self, frames):
        # type: (Any) -> None
        if self._times_the_same >= _SAME_FOR_FIXED and self._times_the_same % _FIXED_LOOK_EVERY:
            self._times_the_same += 1
            return
        inputs = list(_inputs_in(frames))
        sizes = [size for _, size, _ in inputs]
        self._times_the_same = self._times_the_same + 1 if sizes == self._last_sizes else 0
        self._last_sizes = sizes
        for key, size, shape in inputs:
            if key in self._largest or len(self._largest) < _VARIABLES_KEPT:
                most, largest_shape, looks, rises = self._largest.get(key, (size, shape, 0, 0))
                rose = size > most
                self._largest[key] = (max(most, size), shape if rose else largest_shape, looks + 1, rises + rose)

    def compare(self, frames, read_variables):
        # type: (Any, Any) -> Any
        """Describes the largest tensor that is larger than its variable has been seen to hold, or returns None."""
        found, found_size = None, 0
        for key, size, shape in _inputs_in(frames, read_variables):
            most, earlier, looks, rises = self._largest.get(key) or self._namesake(key, shape)
            if size > most > 0 and size > found_size:
                found_size = size
                found = {"name": key[-1], "shape": shape, "earlier_shape": earlier, "steps_seen": looks, "rises": rises}
        return found

    def _namesake(self, key, shape):
        # type: (Any, Any) -> Any
        """An evaluation has variables of its own. One with the same name and the same sort of sample is comparable."""
        _, function, name = key
        alike = [entry for other, entry in self._largest.items() if other[-1] == name and entry[1][1:] == shape[1:]]
        return max(alike) if alike and function != "forward" else (0, shape, 0, 0)
