"""Follows a value that is not finite from the operator that made it to the loss, for `--trace-nan` in any framework.

Healthy jobs make such values all the time. So each array that holds one carries its possible origins, and an origin
is reported only once it has reached the weights, or several losses in a row. The syntax is that of Python 3.6.
"""

import atexit
import collections
import copy
import itertools
import os
import sys
import time

MYPY = False
if MYPY:
    from typing import Any  # noqa: F401

    probe = None  # type: Any

_counter = probe.load("trainwatch_steps").counter
report_failure = probe.load("trainwatch_check_failures").report
places = probe.load("trainwatch_places")

NAN, INF, NEGATIVE_INF = "nan", "inf", "-inf"
# An origin with a lower rank is blamed first. What came from another rank is for that one's probe to report, and a
# mask is written on purpose.
COMPUTED, RECEIVED, WRITTEN = range(3)
_MAX_ORIGINS = 8  # An array carries no more than these.
_MAX_HABITS = 10000
_HABIT_FROM_STEPS = 3  # A loader may fetch a bad batch a step or two before it is used.
_LASTING_LOSSES = 3  # A scaler or the job itself may skip a step or two, and carry on.
_SEND_EVERY_S = 1.0
_OPTIMIZER_FOLDERS = ("/optax/", "/optimizers/")
_serials = itertools.count()


class Origin(object):
    """Is one run of an operator that made a value. `fields` are those of NanOrigin in model/nans.py."""

    def __init__(self, phase, kinds, operator, place, rank=COMPUTED, **fields):
        # type: (Any, Any, str, Any, int, **Any) -> None
        self.phase, self.operator, self.place, self.rank, self.fields = phase, operator, place, rank, fields
        self.value = next(kind for kind in (NAN, INF, NEGATIVE_INF) if kind in kinds)
        self.serial, self.step, self.unix_time = next(_serials), _counter.rounds + 1, time.time()
        self.is_in_loss = False
        self.argument = None  # type: Any  # This tells apart what came from the host in one call.

    def habit(self):
        # type: () -> Any
        """Returns what this has in common with the same operator's origins in other steps."""
        return self.phase, self.operator, self.place, self.value, self.fields.get("field"), self.argument

    def again(self, phase, **fields):
        # type: (str, **Any) -> Origin
        """Returns a copy that belongs to the current step."""
        other = copy.copy(self)
        other.phase, other.fields = phase, dict(self.fields, **fields)
        other.serial, other.step, other.unix_time = next(_serials), _counter.rounds + 1, time.time()
        other.is_in_loss = False
        return other


class _Judge(object):
    """Decides which origin is to blame, and when to say so."""

    def __init__(self):
        # type: () -> None
        self.bad_in_a_row = 0
        self.latest_loss = None  # type: Any  # This is the origin in the latest loss, if that was not finite.
        self.counts_steps = False
        self._suspect = None  # type: Any
        self._finite_losses = {}  # type: Any  # These tell a loss that ran away from an operator that is at fault.
        self._count_sent_at = 0.0
        self._in_this_step = set()  # type: Any
        self._harmless_steps = collections.Counter()  # type: Any

    def ranked(self, origins):
        # type: (Any) -> Any
        """Puts first what has spoiled a loss, and last what has been harmless in earlier steps."""

        def order(origin):
            # type: (Origin) -> Any
            if origin.rank == RECEIVED:
                return True, False, RECEIVED, 0
            is_habit = self._harmless_steps[origin.habit()] >= _HABIT_FROM_STEPS and not origin.is_in_loss
            return not origin.is_in_loss, is_habit, origin.rank, origin.serial

        distinct = {}  # type: Any
        for origin in sorted(origins, key=order):
            distinct.setdefault((origin.habit(), str(origin.fields.get("samples"))), origin)
        if len(self._in_this_step) < _MAX_HABITS:
            self._in_this_step.update(habit for habit, _ in distinct)
        return tuple(distinct.values())[:_MAX_ORIGINS]

    def note_healthy_step(self):
        # type: () -> None
        if len(self._harmless_steps) < _MAX_HABITS:
            self._harmless_steps.update(self._in_this_step)
        self._in_this_step = set()

    def note_loss(self, origins, number=None):
        # type: (Any, Any) -> None
        """Takes the origins in a loss that is about to be differentiated. A finite one has none."""
        if not origins:
            self.bad_in_a_row, self.latest_loss, self._suspect = 0, None, None
            if number is not None:
                self._finite_losses = {"first_loss": self._finite_losses.get("first_loss", number), "last_loss": number}
            return
        self.note_loss_in_replay(origins)
        if not self.bad_in_a_row:
            self._suspect = self.latest_loss
        self.bad_in_a_row += 1
        if self.bad_in_a_row == _LASTING_LOSSES:
            self.send_suspect()

    def note_loss_in_replay(self, origins):
        # type: (Any) -> None
        """Has the gradients that follow blame the same origin as the loss, and counts nothing."""
        self.latest_loss = self.ranked(origins)[0] if origins else None
        if self.latest_loss:
            self.latest_loss.is_in_loss = True

    def note_possible_loss(self, origins):
        # type: (Any) -> None
        """Takes the origins in a number that the job has looked at. Many jobs end at once if their loss is NaN."""
        self._suspect = self._suspect or self.ranked(origins)[0]

    def send_suspect(self):
        # type: () -> None
        if self._suspect is not None:
            self.send(self._suspect)

    def send(self, origin):
        # type: (Origin) -> None
        # Where tracing has found nothing, the checks that always run may know more.
        if origin.rank == RECEIVED or not (origin.phase or origin.operator or origin.fields.get("reason")):
            return
        content = dict(origin.fields, origin=origin.phase, operator=origin.operator, place=origin.place)
        content.update(value=origin.value, unix_time=origin.unix_time, is_traced=True)
        content.update(self._finite_losses, step=origin.step if self.counts_steps or _counter.rounds else 0)
        probe.try_to_send("nans", content)

    def send_bad_losses(self):
        # type: () -> None
        """Serves the frameworks whose loss no other check sees. Each count that is a power of two is sent."""
        count, now = self.bad_in_a_row, probe.real.monotonic()
        if not count & (count - 1) or now - self._count_sent_at >= _SEND_EVERY_S:
            self._count_sent_at = now
            probe.try_to_send("nans", {"bad_in_a_row": count, "step": _counter.rounds})


judge = _Judge()
atexit.register(judge.send_suspect)
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=lambda: judge.note_loss(()))


def note_step(origins):
    # type: (Any) -> None
    """Takes the loss of a framework whose weights are not looked at. Spoiled weights show in the next loss."""
    was_bad = judge.bad_in_a_row
    judge.note_loss(origins)
    if origins or was_bad:
        judge.send_bad_losses()
    if not origins:
        judge.note_healthy_step()


def passed_on(kinds, inputs, make_origin, is_backward=False):
    # type: (Any, Any, Any, bool) -> Any
    """Returns the origins of an operator's result, which holds these kinds of value.

    `inputs` has the kinds and the origins of each input that is not finite. `make_origin()` blames the operator.
    """
    if is_backward:
        # What the forward pass made, and kept out of the loss, does harm only through this operator's gradient.
        inputs = [(held, [o for o in origins if _is_in_gradient(o)]) for held, origins in inputs]
        inputs = [pair for pair in inputs if pair[1]]
    inherited = [origin for _, origins in inputs for origin in origins if NAN in kinds or origin.value != NAN]
    if is_backward and not inherited and judge.latest_loss is not None:
        return (judge.latest_loss,)
    # An infinity may be harmless until here, as a mask is until a softmax finds a row with nothing else in it.
    has_made_nan = NAN in kinds and not is_backward and not any(NAN in held for held, _ in inputs)
    has_made_nan = has_made_nan and not any(_is_in_gradient(origin) for origin in inherited)
    return judge.ranked(inherited + [make_origin()] if has_made_nan or not inherited else inherited)


def _is_in_gradient(origin):
    # type: (Origin) -> bool
    return origin.phase == "backward" or origin.is_in_loss or origin.rank == RECEIVED


def rank_of_found(kinds):
    # type: (Any) -> int
    """Ranks a value that no operator was seen to make. One that is only -inf is most likely a mask."""
    return WRITTEN if set(kinds) == {NEGATIVE_INF} else COMPUTED


def phase_of(files):
    # type: (Any) -> str
    """Tells an optimizer's operator from one of the forward pass, by the files of its stack, the innermost first."""
    inside_users_call = itertools.takewhile(lambda file: not places.is_users(file), files)
    is_optimizers = any(folder in file for file in inside_users_call for folder in _OPTIMIZER_FOLDERS)
    return "optimizer" if is_optimizers else "forward"


def kinds_in_array(array):
    # type: (Any) -> Any
    """Returns the kinds of value that are not finite in an array of NumPy."""
    numpy = sys.modules["numpy"]
    with numpy.errstate(all="ignore"):
        if numpy.isfinite(array).all():
            return ()
        found = numpy.isnan(array).any(), (array == numpy.inf).any(), (array == -numpy.inf).any()
    return tuple(itertools.compress((NAN, INF, NEGATIVE_INF), found)) or (INF,)  # A complex number equals neither.
