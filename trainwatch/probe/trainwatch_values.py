"""Sends the losses that the job hands to a library, for sensors/logged.py. The syntax is that of Python 3.6."""

import atexit
import re
from math import isfinite

MYPY = False
if MYPY:
    from typing import Any  # noqa: F401

    probe = None  # type: Any

_state = probe.load("trainwatch_state")

# A message costs the job about 30 microseconds, and the rules for a bad loss need only a few values in a second.
_MESSAGES_PER_S = 5.0
_BURST_MESSAGES = 20.0
# These bound the memory and the size of a message, for a job that logs a value for every layer.
_MAX_NAMES_KNOWN = 4096
_MAX_SERIES = 16
_MAX_VALUES = 16
_MAX_NAME_CHARS = 200

# A reward shows reinforcement learning, whose losses may rightly rise.
_IS_WORTH_SENDING = re.compile(r"(?i)loss|rew(?:ard|\b|_)|return")
# The whole model's gradient norm and learning rate are often logged in a call of their own.
_IS_OF_THE_OPTIMIZER = re.compile(r"(?i)(?:(?:train|optim)\w*.)?(?:grad\w*.norm$|gnorm$|lr(?![a-z])|learning.rate)")
# A stage, or the weight of a term, explains a loss that rises.
_IS_CONTEXT = re.compile(
    r"(?i)step|iter|epoch|episode|epsilon|grad\w*.norm|gnorm|(?<![a-z])lr(?![a-z])|learning.rate"
    r"|(?:stage|phase|task|level|difficulty|beta|lambda|_weight|coef)$"
)
_WORTH_SENDING, _OF_THE_OPTIMIZER, _CONTEXT, _ONLY_VALIDATION, _UNWANTED = range(5)
_rank_by_name = {}  # type: Any


def is_wanted(name):
    # type: (str) -> bool
    return _rank(name) != _UNWANTED


def _rank(name):
    # type: (str) -> int
    rank = _rank_by_name.get(name)
    if rank is None:
        if len(name) > _MAX_NAME_CHARS:  # If it were cut, half of a secret in it would not be recognised.
            return _UNWANTED
        matches = (_IS_WORTH_SENDING.search(name), _IS_OF_THE_OPTIMIZER.match(name), _IS_CONTEXT.search(name))
        rank = [*map(bool, matches), _state.is_validation(name), True].index(True)
        if len(_rank_by_name) < _MAX_NAMES_KNOWN:
            _rank_by_name[name] = rank
    return int(rank)


class _Series(object):
    """Throttles the entries that have one set of names. The two around a change to or from NaN are both sent."""

    def __init__(self):
        # type: () -> None
        self.allowance = _BURST_MESSAGES
        self.counted_at = probe.real.monotonic()
        self.was_finite = True
        self.held = None  # type: Any

    def add(self, entry):
        # type: (Any) -> None
        now = probe.real.monotonic()
        self.allowance = min(_BURST_MESSAGES, self.allowance + (now - self.counted_at) * _MESSAGES_PER_S)
        self.counted_at = now
        is_finite = all(map(isfinite, entry["values"].values()))
        is_change = is_finite != self.was_finite and self.allowance > -_BURST_MESSAGES
        if is_change:
            self.flush()
        self.held = entry
        if is_change or self.allowance >= 1:
            self.was_finite = is_finite
            self.flush()

    def flush(self):
        # type: () -> None
        entry, self.held = self.held, None
        if entry is not None:
            self.allowance -= 1
            probe.send("values", entry)


class Log(object):
    """Takes what the job gives to one library. The callers catch the exceptions."""

    def __init__(self, library, needs_loss=True):
        # type: (str, bool) -> None
        """With `needs_loss`, other entries are left out, since a thread may log the machine's load for ever."""
        self.library, self.needs_loss = library, needs_loss
        self.series = {}  # type: Any
        self.loss_step = None  # type: Any
        self.for_next_loss = {}  # type: Any
        atexit.register(self.flush)

    def add(self, step, values):
        # type: (int, Any) -> None
        names = [name for name, value in values.items() if type(name) is str and _state.is_plain_number(value)]
        names = sorted(filter(is_wanted, names), key=_rank)
        # Accuracy and the like go by another way, since no rule needs them and their step may count epochs.
        _state.reporter.note_validation({name: values[name] for name in names if _rank(name) >= _CONTEXT})
        names = [name for name in names if _rank(name) != _ONLY_VALIDATION][:_MAX_VALUES]
        numbers = {name: float(values[name]) for name in names}
        best_rank = _rank(names[0]) if names else _UNWANTED
        if best_rank == _WORTH_SENDING:
            for name, number in list(self.for_next_loss.items()):
                numbers.setdefault(name, number)
            self.loss_step, self.for_next_loss = step, {}
        elif self.needs_loss and (best_rank != _OF_THE_OPTIMIZER or step != self.loss_step):
            # A rate may be logged by epochs, and its step must not be taken for a step of the training.
            if len(self.for_next_loss) < _MAX_VALUES:
                self.for_next_loss.update((name, numbers[name]) for name in names if _rank(name) == _OF_THE_OPTIMIZER)
            return
        key = tuple(names)
        if key not in self.series:
            key = key if len(self.series) < _MAX_SERIES else ()
            self.series.setdefault(key, _Series())
        self.series[key].add({"library": self.library, "step": int(step), "values": numbers})

    def flush(self):
        # type: () -> None
        try:
            for series in list(self.series.values()):
                series.flush()
        except Exception:
            if probe.is_jobs_exception():
                raise
