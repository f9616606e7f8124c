"""Remembers the last batches of the DataLoaders, to tell whether a NaN came with one, and in which sample.

A batch is kept alive only until its loss has been read, and only if it is small. The syntax is that of Python 3.6.
"""

import collections
import weakref

MYPY = False
if MYPY:
    from typing import Any  # noqa: F401

    probe = None  # type: Any

_tensors = probe.load("trainwatch_tensors")
_allocators = _tensors.load("trainwatch_allocators")
_graph = _tensors.load("trainwatch_nan_graph")
_places = probe.load("trainwatch_places")
_torch, _pace = _tensors.torch, _tensors.pace
_new_indices, _new_batch = _tensors.new_indices, _tensors.new_batch
_is_grad_enabled = _torch.is_grad_enabled

_UNCHANGING = (_torch.Tensor, tuple)
_BATCHES_KEPT = 32
_MAX_FIELDS = 24
_MAX_DEPTH = 3
_MAX_NAMED = 8  # This many samples are named.
_MAX_BATCH_NAMED = 64
# A tensor from a worker pins a descriptor and its shared memory, so few are held, and a small share of the memory.
_MAX_HELD_TENSORS, _HELD_SHARE = 12, 0.005
_FIRST_BATCHES, _MEASURE_EVERY = 10, 200
# A loader may be one batch ahead of the loop, as that of Accelerate is.
_STEPS_AHEAD = 1
_BATCHES_TO_TOLERATE = 2


class _Source(object):
    """Describes what one iterator reads. It keeps neither the iterator nor the dataset alive."""

    def __init__(self, iterator):
        # type: (Any) -> None
        state = vars(iterator)
        self.drawn = {}  # type: Any  # This has the indices of each batch that is on its way, by the batch's number.
        self.subsets = []  # type: Any
        dataset = state["_dataset"]
        while type(dataset) is _torch.utils.data.Subset and type(dataset.indices) in (list, tuple, range):
            self.subsets.append(dataset.indices)
            dataset = dataset.dataset
        is_iterable = state["_dataset_kind"] == 1
        code = getattr(getattr(type(dataset), "__iter__" if is_iterable else "__getitem__", None), "__code__", None)
        self.place = _places.definition_of(code) if code and _places.is_users(code.co_filename) else None
        is_torchs = type(iterator).__module__ == "torch.utils.data.dataloader"  # The batches of others are not seen.
        self.has_indices = is_torchs and not is_iterable and state.get("_in_order", True)
        self.keeps_order = state["_collate_fn"] is _torch.utils.data.default_collate
        self.iterator, self.has_workers, self.batches = weakref.ref(iterator), "_send_idx" in state, 0
        self.lead = None  # type: Any  # It had given this many more batches than one by the first backward pass.
        self.small_type = None  # type: Any  # Batches of this type are small and flat, and may be held.
        self.most_held, self.versions = 0, {}  # type: int, Any

    def learn_from(self, batch, fields):
        # type: (Any, Any) -> None
        """Works out how many such batches may be held."""
        cls = type(batch)
        parts = list(batch.values() if cls is dict else batch) if cls in (dict, list, tuple) else [batch]
        is_flat = all(type(part) is _torch.Tensor and not part.requires_grad and part.is_cpu for part in parts)
        self.small_type = None
        if is_flat and fields:
            size = sum(part.numel() * part.element_size() for part in parts) + 1
            room = _HELD_SHARE * _allocators.resident_bytes()
            self.most_held = min(_MAX_HELD_TENSORS // len(parts), int(room // size))
            self.small_type = cls if self.most_held > (self.lead or 0) else None
            self.versions = {keys: tensor._version for keys, tensor in fields}

    def in_dataset(self, indices):
        # type: (Any) -> Any
        indices = indices if type(indices) is list else [indices]
        if not all(type(index) is int for index in indices):
            return []
        for subset in self.subsets:
            indices = [subset[index] for index in indices]
        return [index for index in indices if type(index) is int]


class _Batch(object):
    """Has a small batch itself for the length of its step, and weak references to the tensors of any other."""

    __slots__ = ("bad", "content", "fields", "held_until", "indices", "source", "step")

    def __init__(self, source, indices):
        # type: (Any, Any) -> None
        self.step, self.source, self.indices = _pace.step + 1, source, indices
        self.content = self.fields = None  # type: Any
        self.bad = None  # type: Any  # Once it has been looked at, this has the value and the rows by each bad field.
        # It is let go once this step's loss has been read, which is a later one if the loop fetches batches ahead.
        self.held_until = self.step + (0 if source.lead == 0 else _STEPS_AHEAD)

    def _tensors(self):
        # type: () -> Any
        """Returns None in place of a tensor that has gone, or that the loop has changed since it came."""
        if self.content is not None:
            found = [(keys, tensor, self.source.versions.get(keys)) for keys, tensor in _fields_of(self.content)]
        elif self.fields is not None:
            found = [(keys, reference(), version) for keys, reference, version in self.fields]
        else:
            return [((), None)]
        return [
            (keys, each if each is not None and each._version == version else None) for keys, each, version in found
        ]

    def look(self):
        # type: () -> bool
        """Returns whether it could be seen as it came."""
        if self.bad is None:
            tensors = self._tensors()
            values = [(keys, tensor, _graph.bad_value_in(tensor)) for keys, tensor in tensors]
            bad = {keys: (value, _bad_rows(tensor.detach())) for keys, tensor, value in values if value}
            self.bad = bad if bad or all(tensor is not None for _, tensor in tensors) else None
        return self.bad is not None


def _bad_rows(tensor):
    # type: (Any) -> Any
    rows = tensor.reshape(len(tensor) if tensor.dim() else 1, -1)
    return (~(rows.amax(1).isfinite() & rows.amin(1).isfinite())).tolist()


def _add_fields(value, keys, found):
    # type: (Any, Any, Any) -> None
    """Finds the tensors of floats, and calls no method that the job may have written."""
    cls = type(value)
    if cls is _torch.Tensor:
        if value.is_floating_point() and not value.is_inference():
            found.append((keys, value))
        return
    if issubclass(cls, (list, tuple)):
        parts = enumerate((list if issubclass(cls, list) else tuple).__iter__(value))  # type: Any
    elif issubclass(cls, dict):
        parts = dict.items(value)
    elif issubclass(cls, collections.UserDict):  # The batches of Transformers are of this class.
        parts = object.__getattribute__(value, "data").items()
    else:
        return
    for _, (key, part) in zip(range(_MAX_FIELDS if len(keys) < _MAX_DEPTH else 0), parts):
        if len(found) < _MAX_FIELDS and type(key) in (int, str):
            _add_fields(part, keys + (key,), found)


def _fields_of(batch):
    # type: (Any) -> Any
    found = []  # type: Any
    _add_fields(batch, (), found)
    return found


class _Batches(object):
    def __init__(self):
        # type: () -> None
        self.held = collections.deque()  # type: Any
        self.has_new_source = False
        self.left_out = _tensors.Event()  # It has the number of batches in a row that had no backward pass.
        self._left_out = self._passes_at_batch = 0
        self._has_failed = False
        self._recent = collections.deque(maxlen=_BATCHES_KEPT)  # type: Any
        self._sources = {}  # type: Any
        # Looking at batches as they come shows which fields always hold NaN, as the mark of a missing label.
        self._budget = _tensors.Budget(share=0.01, credit_s=0.02)
        self._steps_with_bad = {}  # type: Any

    def _new_source(self, iterator):
        # type: (Any) -> Any
        """Forgets the iterators that have gone. A WeakKeyDictionary would take several times as long at each batch."""
        if self._has_failed:
            return None
        self._sources = {key: source for key, source in self._sources.items() if source.iterator() is not None}
        source = self._sources[id(iterator)] = _Source(iterator)
        return source

    def note_indices(self, iterator, indices):
        # type: (Any, Any) -> Any
        """Stands in the way of an iterator's indices, and passes them on."""
        try:
            source = self._sources.get(id(iterator))
            if source is None or source.iterator() is not iterator:
                source = self._new_source(iterator)
            if source is not None and source.has_indices:
                source.drawn[iterator._send_idx if source.has_workers else 0] = indices
        except Exception:
            if probe.is_jobs_exception():
                raise
            self._give_up()
        if _new_indices.checks:
            _new_indices.fire(iterator, indices)
        return indices

    def note_batch(self, iterator, batch):
        # type: (Any, Any) -> Any
        """Does the same for a batch. Most batches are noted without a touch of their tensors, and so need no guard."""
        try:
            source = self._sources.get(id(iterator))
            indices = source and source.drawn.pop(iterator._rcvd_idx - 1 if source.has_workers else 0, None)
            if source and _is_grad_enabled():  # Otherwise it is for a validation.
                noted = _Batch(source, indices)
                self._recent.append(noted)
                source.batches += 1
                if (
                    source.batches > _FIRST_BATCHES
                    and source.batches % _MEASURE_EVERY
                    and type(batch) is source.small_type
                ):
                    # The loop may put other tensors into its own list or dictionary.
                    noted.content = batch if type(batch) in _UNCHANGING else batch.copy()
                    self.held.append(noted)
                    if len(self.held) > source.most_held:
                        self.held.popleft().content = None
                elif not _tensors.guarded(self._measure, noted, batch):
                    self._sources, self._has_failed = {}, True
                self._left_out = self._left_out + 1 if _pace.passes == self._passes_at_batch else 0
                self._passes_at_batch = _pace.passes
                if self._left_out:
                    self.left_out.fire(self._left_out)
        except Exception:
            if probe.is_jobs_exception():
                raise
            self._give_up()
        if _new_batch.checks:
            _new_batch.fire(iterator, batch)
        return batch

    def _give_up(self):
        # type: () -> None
        self._sources, self._has_failed = {}, True
        _tensors.report_failure()

    def _measure(self, noted, batch):
        # type: (Any, Any) -> None
        if noted.source.lead is None:
            self.has_new_source = True
            _tensors.before_backward.wake()
        found = _fields_of(batch)
        noted.fields = [(keys, weakref.ref(tensor), tensor._version) for keys, tensor in found]
        noted.source.learn_from(batch, found)
        if found and self._budget.is_open() and not any(tensor.is_cuda for _, tensor in found):
            with self._budget:
                self._look(noted)

    def note_backward(self):
        # type: () -> None
        self.has_new_source = False
        for source in self._sources.values():
            if source.lead is None and source.batches:
                source.lead = source.batches - 1

    def release(self, step):
        # type: (int) -> None
        while self.held and self.held[0].held_until <= step:
            self.held.popleft().content = None

    def _look(self, batch):
        # type: (Any) -> bool
        is_new, is_seen = batch.bad is None, batch.look()
        for keys in batch.bad if is_new and is_seen else ():
            steps = self._steps_with_bad.setdefault(keys, []) if len(self._steps_with_bad) < 100 else []
            if len(steps) < _BATCHES_TO_TOLERATE:
                steps.append(batch.step)
        return bool(is_seen)

    def examine(self, step):
        # type: (int) -> Any
        """Returns the fields of NanOrigin for a step's batches, and whether those were seen to be finite.

        `origin` is among the fields only if a batch held a bad value, in a field that had not been doing so.
        """
        batches = [batch for batch in self._recent if step - _STEPS_AHEAD <= batch.step <= step]
        seen = [batch for batch in batches if self._look(batch)]
        for batch in seen:
            for keys, (value, rows) in batch.bad.items():
                earlier = [each for each in self._steps_with_bad.get(keys, ()) if each < step - _STEPS_AHEAD]
                if len(earlier) < _BATCHES_TO_TOLERATE:
                    return _describe(batch, keys, value, rows), False
        ahead = [batch for batch in batches if batch.step < step and batch.source.lead][-1:]
        own = ahead + [batch for batch in batches if batch.step == step]
        return {}, (all(batch in seen for batch in own) if own else None)


def _describe(batch, keys, value, rows):
    # type: (Any, Any, str, Any) -> Any
    source = batch.source
    indices = source.in_dataset(batch.indices)
    has_row_for_each = len(indices) == len(rows)
    samples = [index for index, is_bad in zip(indices, rows) if is_bad] if has_row_for_each else []
    return {
        "origin": "data",
        "value": value,
        "field": "".join("[%r]" % key for key in keys),
        "samples": (indices if len(indices) == 1 else samples)[:_MAX_NAMED],
        "batch": indices[:_MAX_BATCH_NAMED],
        "is_exact": source.keeps_order or len(indices) == 1,  # Another collate function may sort the samples.
        "place": source.place,
    }


batches = _Batches()
