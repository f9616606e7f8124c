"""Sends fingerprints of the weights below each DistributedDataParallel wrapper. The syntax is that of Python 3.6.

The watcher compares them across ranks, so every rank must take them at the same steps, and no clock decides that.
Weights are read as a step's backward pass begins. By then a sharded optimizer or local SGD has sent its updates round.
"""

import functools
import math
import sys
import weakref

MYPY = False
if MYPY:
    from typing import Any  # noqa: F401

    probe = None  # type: Any

_tensors = probe.load("trainwatch_tensors")
_fingerprints = _tensors.load("trainwatch_fingerprints")
_models = _tensors.load("trainwatch_models")
_reader = _tensors.load("trainwatch_late_reads").reader
_places = probe.load("trainwatch_places")
_torch = _tensors.torch

# In a window one parameter is read at every step, which shows any averaging that comes at least once in it.
_WINDOW_STEPS = 64
_OPENS_EVERY_STEPS = 16
# Windows follow each other up to this step. Later ones open at powers of two, at the multiples below, and on a change.
_EARLY_STEPS = 128
_LATE_EVERY_STEPS = 8192
_MAX_WINDOWS_ON_CHANGE = 8
_MAX_WRAPPERS = 4
_MAX_OPTIMIZERS = 16
_MAX_PARAMETERS = 32  # A message then fits in one atomic write to the pipe.
_VALUES_READ = 32
_FLOATS = (_torch.float16, _torch.bfloat16, _torch.float32, _torch.float64)

wrappers = []  # type: Any
_wrappers_made = {}  # type: Any  # This counts them by their ranks, and so gives each the same number on every rank.


def _world():
    # type: () -> Any
    return sys.modules["torch.distributed.distributed_c10d"]._world


def _rendezvous():
    # type: () -> Any
    """Returns what tells this job's ranks from those of another one below the same watcher."""
    store = _world().pg_map[_world().default_pg][1]
    while hasattr(store, "underlying_store"):
        store = store.underlying_store
    return getattr(store, "port", None) or getattr(store, "path", None)


def _sample(parameter):
    # type: (Any) -> Any
    """Returns a view of a few values from all over the parameter. An odd stride meets every column."""
    values = parameter.detach()
    stride = (values.numel() // _VALUES_READ - 1) | 1 if values.numel() >= 2 * _VALUES_READ else 1
    return values.as_strided((min(values.numel(), _VALUES_READ),), (stride,))


def _is_replicated(parameter):
    # type: (Any) -> bool
    is_readable = _tensors.local(parameter) is not None and parameter.dtype in _FLOATS and parameter.numel() > 0
    return is_readable and "_ddp_ignored" not in vars(parameter)


class _Replica(object):
    """Follows one wrapper. Its steps are those, since the wrapping, of the optimizers that hold its parameters."""

    def __init__(self, wrapper, ranks):
        # type: (Any, Any) -> None
        self.wrapper = weakref.ref(wrapper)
        self.module = weakref.ref(_models.state_of(wrapper)["_modules"]["module"])
        self._ignored = set(_models.state_of(wrapper).get("parameters_to_ignore") or ())
        self._ranks = ranks
        _wrappers_made[ranks] = _wrappers_made.get(ranks, 0) + 1
        self.group = _fingerprints.of_text((_rendezvous(), ranks, _wrappers_made[ranks]))
        self.rank = _world().default_pg.rank()
        self.steps = 0
        self.counted_step = -1  # This is `pace.step` at the last of them.
        self.is_due = True
        self._wrapped = {name: id(each) if each.requires_grad else None for name, each in self._parameters()}
        self._optimizers = {}  # type: Any
        self._in_this_round = []  # type: Any  # These are weak references to those that have made the latest step.
        self._trail = []  # type: Any
        self.window_from = 0  # type: Any
        self._watched = None  # type: Any  # This is the path of the parameter that is read at every step.
        self._step_place = None  # type: Any
        self._unsynced_steps = 0
        self._optimizer_shape = None  # type: Any
        self._windows_on_change = 0

    def state(self):
        # type: () -> Any
        wrapper = self.wrapper()
        return {} if wrapper is None else _models.state_of(wrapper)

    def _parameters(self):
        # type: () -> Any
        pairs = _models.named_parameters(self.module()) if self.module() is not None else ()
        return [pair for pair in pairs if type(pair[1]) is _torch.nn.Parameter]

    def is_comparable(self):
        # type: () -> bool
        """Under join() the ranks make different numbers of steps. A model may go on without its wrapper."""
        return self.module() is not None and not getattr(self.state().get("_join_config"), "enable", False)

    def is_only_data_parallel(self):
        # type: () -> bool
        """Ranks that split a model or a sequence between them have their own parameters, or their own group."""
        state, world = self.state(), _world()
        group = state.get("process_group")
        if group not in world.pg_map or state.get("parameters_to_ignore"):
            return False
        return not any(
            other is not group and world.pg_map.get(other, [None])[0] == world.pg_map[group][0]
            for other, ranks in list(world.pg_group_ranks.items())
            if len(set(ranks) & set(self._ranks)) > 1
        )

    def collectives(self):
        # type: () -> int
        """Returns how many the group has run. It is 0 if that is unknown, or the wrapper's forward pass runs some."""
        state = self.state()
        try:
            return 0 if state["modules_buffers"] else int(state["process_group"]._get_sequence_number_for_group())
        except (AttributeError, KeyError, RuntimeError):
            if probe.is_jobs_exception():
                raise
            return 0

    def _is_trained_by(self, optimizer):
        # type: (Any) -> bool
        reference, holds_some = self._optimizers.get(id(optimizer), (None, False))
        if reference is None or reference() is not optimizer:
            if len(self._optimizers) >= _MAX_OPTIMIZERS:
                self._optimizers.clear()
            own = {id(parameter) for _, parameter in self._parameters()}
            groups = _models.state_of(optimizer).get("param_groups", ())
            holds_some = any(id(parameter) in own for group in groups for parameter in group["params"])
            self._optimizers[id(optimizer)] = (weakref.ref(optimizer), holds_some)
        return bool(holds_some)

    def _begins_round(self, optimizer):
        # type: (Any) -> bool
        """The process's own count would not do. Other optimizers, and where they lie in memory, differ by rank."""
        begins = not self._in_this_round or len(self._in_this_round) == _MAX_OPTIMIZERS
        for reference in self._in_this_round:
            begins = begins or reference() is optimizer
        if begins:
            self._in_this_round = []
        self._in_this_round.append(weakref.ref(optimizer))
        return begins

    def note_step(self, optimizer):
        # type: (Any) -> None
        if not (self._is_trained_by(optimizer) and self._begins_round(optimizer)):
            return
        self.counted_step = _tensors.pace.step
        self.steps += 1
        if self.window_from is None:
            if self.steps % _OPENS_EVERY_STEPS or not self._should_open(optimizer):
                return
            self.window_from = self.steps
            _tensors.before_backward.add(_read_weights)
        self.is_due = True
        self._unsynced_steps += self.state().get("require_forward_param_sync") is False
        if self.steps == self.window_from + _WINDOW_STEPS:
            self._step_place = _places.users_line()
            self._has_changed(optimizer)

    def _has_changed(self, optimizer):
        # type: (Any) -> bool
        """An optimizer's state grows when a parameter gets its first gradient, as after it was unfrozen."""
        fields = _models.state_of(optimizer)
        sizes = [
            len(each) for each in (fields.get("state"), fields.get("param_groups")) if isinstance(each, (dict, list))
        ]
        earlier, self._optimizer_shape = self._optimizer_shape, sizes
        return bool(earlier != sizes)

    def _should_open(self, optimizer):
        # type: (Any) -> bool
        if self._has_changed(optimizer) and self._windows_on_change < _MAX_WINDOWS_ON_CHANGE:
            self._windows_on_change += 1
            return True
        is_power_of_two = not self.steps & (self.steps - 1)
        return is_power_of_two or not self.steps % _LATE_EVERY_STEPS

    def read(self):
        # type: () -> None
        self.is_due = False
        self._extend_trail()
        if self.steps == 0:
            self._send_weights([])
        elif self.steps >= self.window_from + _WINDOW_STEPS:
            self._send_weights(self._trail)
            self._trail, self._watched, self._unsynced_steps = [], None, 0
            self.window_from = self.steps if self.steps < _EARLY_STEPS else None

    def _extend_trail(self):
        # type: () -> None
        if self._watched is None:
            self._watched = next((name.split(".") for name, each in self._trained()[::-1] if _is_replicated(each)), [])
        parameter = self._parameter_at(self._watched) if self._watched else None  # type: Any
        if type(parameter) is _torch.nn.Parameter and (parameter.is_cpu or parameter.is_cuda):
            trail = self._trail
            _reader.read(_sample(parameter), lambda values: trail.append(hash(tuple(values)) & 0xFFFF))

    def _parameter_at(self, path):
        # type: (Any) -> Any
        owner = self.module()
        for name in path[:-1]:
            owner = _models.state_of(owner)["_modules"].get(name)
            if owner is None:
                return None
        return _models.state_of(owner)["_parameters"].get(path[-1])

    def _trained(self):
        # type: () -> Any
        """A GAN freezes one model during the other's backward pass, so a wrapped parameter counts in any case."""
        trained = [pair for pair in self._parameters() if pair[1].requires_grad or self._wrapped.get(pair[0])]
        return [pair for pair in trained if pair[0] not in self._ignored]

    def _standing(self, name, parameter):
        # type: (str, Any) -> str
        if name not in self._wrapped:
            return "added"
        if self._wrapped[name] is None:
            return "unfrozen"
        return "wrapped" if self._wrapped[name] == id(parameter) else "replaced"

    def _chosen(self):
        # type: () -> Any
        """Returns some parameters from all over the model. Up to half are of those that the wrapper does not know."""
        trained = [(name, each, self._standing(name, each)) for name, each in self._trained()]
        unknown = [entry for entry in trained if entry[2] != "wrapped"][-_MAX_PARAMETERS // 2 :]
        known = [entry for entry in trained if entry[2] == "wrapped"]
        stride = len(known) // (_MAX_PARAMETERS - len(unknown) + 1) + 1
        chosen = known[self.steps // _WINDOW_STEPS % stride :: stride] + unknown
        chosen = [entry for entry in chosen if _is_replicated(entry[1])]
        return [entry for entry in chosen if entry[1].device == chosen[-1][1].device]

    def _sync(self):
        # type: () -> str
        state = self.state()
        if not state:
            return "dropped"
        if state.get("_comm_hooks"):
            return "own_hook"
        if state.get("_use_python_reducer"):
            return ""
        if self._unsynced_steps >= _WINDOW_STEPS:
            return "no_sync"
        return "bypassed" if state.get("_lazy_init_ran") is False and not state.get("_has_rebuilt_buckets") else ""

    def _send_weights(self, trail):
        # type: (Any) -> None
        chosen = self._chosen()
        if not chosen:
            return
        message = {
            "type": "weights",
            "group": self.group,
            "rank": self.rank,
            "steps": self.steps,
            "first_step": _tensors.pace.step - (self.steps - self.window_from) + 1,
            "last_step": _tensors.pace.step,
            "place": self._step_place,
            "model": probe.load("trainwatch_objects").Reader().type_of(self.module()).name,
            "sync": self._sync(),
            "trail": trail,
        }
        described = [(name, standing, each.numel()) for name, each, standing in chosen]
        values = _torch.cat([_sample(each).float() for _, each, _ in chosen])
        _reader.read(values, functools.partial(_send, message, described))


def _send(message, described, values):
    # type: (Any, Any, Any) -> None
    message["parameters"], start = [], 0
    for name, standing, size in described:
        own = values[start : start + min(size, _VALUES_READ)]
        start += len(own)
        total, magnitude = sum(own), sum(map(abs, own))
        if math.isfinite(magnitude):
            message["parameters"].append((name, standing, size, float("%.8g" % total), float("%.3g" % magnitude)))
    probe.try_to_send("fingerprints", message)


def _count_step(optimizer):
    # type: (Any) -> None
    for replica in wrappers:
        replica.note_step(optimizer)


def _read_weights(_):
    # type: (Any) -> None
    for replica in tuple(wrappers):
        if not replica.is_comparable():
            wrappers.remove(replica)
        elif replica.is_due:
            replica.read()
    if all(replica.window_from is None for replica in wrappers):
        _tensors.before_backward.remove(_read_weights)
    if not wrappers:
        _tensors.after_step.remove(_count_step)


def follow(wrapper):
    # type: (Any) -> None
    ranks = _world().pg_group_ranks.get(_models.state_of(wrapper).get("process_group"), ())
    if len(ranks) > 1:
        replica = _Replica(wrapper, tuple(ranks))
        others = [other for other in wrappers if other.module() is not replica.module()]
        wrappers[:] = [*others, replica][-_MAX_WRAPPERS:]
        _tensors.after_step.add(_count_step)
        _tensors.before_backward.add(_read_weights)
