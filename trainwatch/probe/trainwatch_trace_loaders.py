"""Carries origins from a DataLoader's dataset to the loop, for `--trace-nan`. The syntax is that of Python 3.6."""

import functools
import numbers
import sys

MYPY = False
if MYPY:
    from typing import Any  # noqa: F401

    probe = None  # type: Any

_origins = probe.load("trainwatch_trace_origins")
_marks = probe.load("trainwatch_trace_marks")
_operators = probe.load("trainwatch_trace_operators")
_tracer = probe.load("trainwatch_trace_torch")
torch, marks = _marks.torch, _marks.marks

_MAX_DEPTH = 5
_MAX_INDICES = 64
_WRAPPERS = ("Subset",)  # torch's own datasets of this kind only pass the index on.


def _fields_of(value, path="", depth=0):
    # type: (Any, str, int) -> Any
    """Yields the path and the tensor of each part of a batch. It calls no method that may be the job's."""
    if issubclass(type(value), torch.Tensor):
        if _marks.readable(value) is value:
            yield path, value
        return
    if issubclass(type(value), dict):
        parts = [("[%r]" % key if type(key) in (str, int) else "[...]", part) for key, part in dict.items(value)]
    elif issubclass(type(value), (list, tuple)):
        items = list.__iter__(value) if issubclass(type(value), list) else tuple.__iter__(value)
        parts = [("[%d]" % at, part) for at, part in enumerate(items)]
    elif type(value).__dictoffset__ and not callable(value):
        parts = [(".%s" % name, part) for name, part in object.__getattribute__(value, "__dict__").items()]
    else:
        return
    for name, part in parts if depth < _MAX_DEPTH else ():
        yield from _fields_of(part, path + name, depth + 1)


def _maker_of(dataset):
    # type: (Any) -> Any
    """Returns the place of the user's function that makes a sample, or None."""
    while type(dataset).__name__ in _WRAPPERS and type(dataset).__module__.startswith("torch."):
        dataset = dataset.dataset
    for cls in type(dataset).__mro__:
        for name in ("__getitems__", "__getitem__", "__iter__"):
            code = getattr(vars(cls).get(name), "__code__", None)
            if code is not None and _origins.places.is_users(code.co_filename):
                return _origins.places.definition_of(code)
    return None


def _samples_of(origin, origins, tensor, indices):
    # type: (Any, Any, Any, Any) -> Any
    samples = [
        index for other in origins if other.habit() == origin.habit() for index in other.fields.get("samples", ())
    ]
    if not samples and tensor.dim() and len(tensor) == len(indices):
        is_finite = tensor.isfinite().reshape(len(indices), -1).all(1).tolist()
        samples = [index for index, is_good in zip(indices, is_finite) if not is_good]
    return (samples or indices if len(indices) == 1 else samples)[:_MAX_INDICES]


def _origins_in(batch, dataset, drawn):
    # type: (Any, Any, Any) -> Any
    """Returns each tensor of a batch that is not finite, with origins that name the field and the samples."""
    drawn = drawn if type(drawn) in (list, tuple) else [drawn]
    indices = [int(index) for index in drawn] if all(isinstance(index, numbers.Integral) for index in drawn) else []
    found = []
    for field, tensor in _fields_of(batch):
        for _, origins in _operators.held_by([tensor]).values():
            copies = []
            for origin in origins:
                samples = _samples_of(origin, origins, tensor, indices)
                copies.append(origin.again("data", field=field, samples=samples, batch=indices[:_MAX_INDICES]))
                copies[-1].place = origin.place or _maker_of(dataset)
            found.append((tensor, copies))
    return found


def _arrive(batch, found):
    # type: (Any, Any) -> Any
    try:
        _tracer.follow_this_thread()  # This may be the thread that copies batches into pinned memory.
        with _tracer.unseen():
            for tensor, origins in found:
                marks.replace(tensor, [origin.again("data") for origin in origins])
    except Exception:
        if probe.is_jobs_exception():
            raise
        _origins.report_failure()
    return batch


class _Parcel(object):
    """Takes a batch through a worker's queue. It is unpickled as the batch itself, with its origins marked."""

    def __init__(self, batch, found):
        # type: (Any, Any) -> None
        self._contents = batch, found

    def __reduce__(self):
        # type: () -> Any
        return _arrive, self._contents


def _follow(cls):
    # type: (Any) -> None
    fetch = cls.fetch

    @functools.wraps(fetch)
    def fetch_and_mark(self, possibly_batched_index):
        # type: (Any, Any) -> Any
        _tracer.follow_this_thread()
        try:
            batch = fetch(self, possibly_batched_index)
        except BaseException as error:
            # From Python 3.11 on, this takes the wrapper out of the traceback.
            BaseException.with_traceback(error, error.__traceback__ and error.__traceback__.tb_next)
            raise
        try:
            with _tracer.unseen():
                found = _origins_in(batch, self.dataset, possibly_batched_index)
        except Exception:
            if probe.is_jobs_exception():
                raise
            _origins.report_failure()
            return batch
        if not found:
            return batch
        is_sent = sys._getframe(1).f_code.co_filename.endswith("/torch/utils/data/_utils/worker.py")
        return _Parcel(batch, found) if is_sent else _arrive(batch, found)

    cls.fetch = fetch_and_mark


def follow_fetchers():
    # type: () -> None
    fetchers = sys.modules["torch.utils.data._utils.fetch"]
    _follow(fetchers._MapDatasetFetcher)
    _follow(fetchers._IterableDatasetFetcher)
