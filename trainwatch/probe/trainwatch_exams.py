"""Runs the checks of each optimizer now and then, within their budgets. The syntax is that of Python 3.6.

An exam is a check's `run()`, a generator. It yields the number of its optimizer's steps to sleep for, or NEXT_EVENT to
wake at the next backward pass or step. It returns a `Fact`, False if the fault is not there, or None if it cannot tell.
While it sleeps it must hold no tensor, so it knows parameters by their ids.
"""

import sys
import weakref

MYPY = False
if MYPY:
    from typing import Any  # noqa: F401

    probe = None  # type: Any

_tensors = probe.load("trainwatch_tensors")
_facts = _tensors.load("trainwatch_facts")
_samples = _tensors.load("trainwatch_samples")
_places = _tensors.load("trainwatch_places")
pace = _tensors.pace

NEXT_EVENT = 0
STEPS_TO_BE_SURE = 20  # What a loop does by turns, such as the two halves of a GAN, comes round within this many.
# A recipe may begin with a phase in which a part does not learn. This is the longest wait that still ends by step 100.
STEPS_OF_A_FIRST_PHASE = 80
# Exams are about this many steps apart, and further as the run gets longer.
_FIRST_GAP, _LAST_GAP, _GAP_SHARE = 8, 64, 1 / 16
_CREDIT_S = 0.008  # Each check has this much for its first exams.
_MAX_RUNNING = 4  # A job may have an optimizer for each layer.
_MAX_BACKWARDS_IN_A_STEP = 256  # An optimizer that has not stepped for longer may have been put aside.
_NEVER = _tensors.NEVER  # type: float

_checks = []  # type: Any
_trainees = {}  # type: Any
_listening = []  # type: Any  # These exams wait for the next event.


class _Moment(object):
    """`loss` is that of the backward pass which is about to begin. At a step it is None."""

    loss = None  # type: Any
    is_busy = False  # Another thread is in an exam.


moment = _Moment()


class _Latest(object):
    """Has the trainee that `at_step` saw last, and the number of that call. The calls since were all its own."""

    trainee, call = None, 0  # type: Any, int


_latest = _Latest()


class Fact(object):
    """`names` is a function, since it may have to search the heap. The other fields are those of model/learning.py."""

    def __init__(self, first_step, names=list, **fields):
        # type: (int, Any, **Any) -> None
        self.names, self.fields = names, dict(fields, first_step=first_step)


class Check(object):
    """One is made for each optimizer, and keeps what its exams have learned."""

    cause = ""
    share = 0.0  # This is its part of `pace.allowance_s`. Together they have an eighth.
    can_end = False  # It goes on after it has been told, to say when the fault is over.

    def __init__(self, trainee):
        # type: (Any) -> None
        self.trainee = trainee
        self.is_done = False

    def run(self):
        # type: () -> Any
        raise NotImplementedError


def add(check):
    # type: (Any) -> None
    _checks.append((check, _tensors.Budget(check.share, _CREDIT_S), weakref.WeakSet()))


class Trainee(object):
    """One optimizer, which it does not keep alive."""

    def __init__(self, optimizer):
        # type: (Any) -> None
        key, is_exiting = id(optimizer), sys.is_finalizing  # By then this file's variables may be gone.
        self._optimizer = weakref.ref(optimizer, lambda _: None if is_exiting() else _forget(key))
        self.name, self.made_at = type(optimizer).__name__, _places.users_line()
        self.is_torchs = type(optimizer).__module__.startswith("torch.optim.")
        self.steps = self.last_step = 0
        self.wake_at = 0  # type: float
        self.exams = []  # type: Any
        self._exams_begin_at = 0

    def attribute(self, name):
        # type: (str) -> Any
        optimizer = self._optimizer()
        return None if optimizer is None else object.__getattribute__(optimizer, "__dict__").get(name)

    def groups(self):
        # type: () -> Any
        groups = self.attribute("param_groups")
        return [each for each in groups if type(each) is dict and each.get("params")] if type(groups) is list else []

    def held(self):
        # type: () -> Any
        return [parameter for group in self.groups() for parameter in group["params"]]

    def trainable(self):
        # type: () -> Any
        return [each for each in self.held() if _samples.is_known(each) and each.requires_grad and each.is_leaf]

    def with_gradients(self):
        # type: () -> Any
        return [each for each in self.trainable() if each.grad is not None]

    def peers(self, since):
        # type: (int) -> Any
        """Returns the other optimizers that have stepped since that step."""
        return [other for other in trainees() if other is not self and other.last_step >= since]

    def next_beginning(self):
        # type: () -> int
        """Returns the step for the next exams. They begin together, since most of their cost is that of waking up."""
        if self._exams_begin_at <= self.steps + 1:
            self._exams_begin_at = self.steps + self.gap() + 1
        return self._exams_begin_at

    def gap(self):
        # type: () -> int
        return min(max(_FIRST_GAP, int(_GAP_SHARE * self.steps)), _LAST_GAP)

    def end(self):
        # type: () -> None
        exams, self.exams, self.wake_at = self.exams, [], _NEVER
        if not moment.is_busy:
            for exam in exams:
                exam.stop()


def _forget(key):
    # type: (int) -> None
    trainee = _trainees.pop(key, None)
    if trainee:
        trainee.end()


def trainees():
    # type: () -> Any
    return list(_trainees.values())


def held_by_any():
    # type: () -> Any
    return {id(parameter) for trainee in trainees() for parameter in trainee.held()}


class _Exam(object):
    def __init__(self, trainee, check, budget, running):
        # type: (Any, Any, Any, Any) -> None
        self._trainee, self._check, self._budget, self._running = trainee, check(trainee), budget, running
        self._run = None  # type: Any
        self._told = None  # type: Any
        self._is_confirmed = False
        self._backwards = 0
        self.wake_at = 0  # type: float

    def at_step(self):
        # type: () -> None
        self._backwards = 0
        if self._run is None:
            if len(self._running) >= _MAX_RUNNING or not self._budget.is_open():
                self.wake_at = self._trainee.next_beginning() + self._trainee.gap() * (len(_trainees) - 1)
                return
            self._run = self._check.run()
            self._running.add(self)
        self._resume()

    def at_backward(self):
        # type: () -> None
        self._backwards += 1
        if self._backwards > _MAX_BACKWARDS_IN_A_STEP or self not in self._trainee.exams:
            self.stop()
        else:
            self._resume()

    def stop(self):
        # type: () -> None
        run, self._run = self._run, None
        self._running.discard(self)
        self._listen(False)
        self.wake_at = _NEVER if self._check.is_done else self._trainee.next_beginning()
        if run is not None:
            run.close()

    def _resume(self):
        # type: () -> None
        with self._budget:
            if not _tensors.guarded(self._advance):
                self._check.is_done = True
                self.stop()

    def _advance(self):
        # type: () -> None
        try:
            steps = next(self._run)
        except StopIteration as end:
            self._conclude(end.value)
            self.stop()
        else:
            self.wake_at = self._trainee.steps + steps
            self._listen(steps == NEXT_EVENT)

    def _listen(self, is_wanted):
        # type: (bool) -> None
        if is_wanted and self not in _listening:
            _listening.append(self)
            _tensors.before_backward.wake()
        elif not is_wanted and self in _listening:
            _listening.remove(self)

    def _conclude(self, fact):
        # type: (Any) -> None
        check = self._check
        if fact and self._told is None:
            self._told = dict(fact.fields, subject=self._trainee.name, names=fact.names())
            self._told["place"] = self._told.get("place") or _places.users_line()
            _facts.send(check.cause, **self._told)
        elif fact and not self._is_confirmed:
            self._is_confirmed, check.is_done = True, not check.can_end
            _facts.send(check.cause, **self._told)
        elif fact is False and self._told and check.can_end:
            check.is_done = True
            _facts.send(check.cause, is_over=True)


def note_optimizer(optimizer):
    # type: (Any) -> Any
    if id(optimizer) not in _trainees:
        _trainees[id(optimizer)] = Trainee(optimizer)
        _tensors.after_step.wake()  # It may have the id of the last one.
    return _trainees[id(optimizer)]


def at_step(optimizer):
    # type: (Any) -> float
    unseen = pace.optimizer_calls - _latest.call - 1
    if unseen and _latest.trainee:
        _latest.trainee.steps += unseen
        _latest.trainee.last_step = min(_latest.trainee.last_step + unseen, pace.step)
    trainee = _trainees.get(id(optimizer)) or note_optimizer(optimizer)
    _latest.trainee, _latest.call = trainee, pace.optimizer_calls
    trainee.steps += 1
    trainee.last_step = pace.step
    if trainee.steps >= trainee.wake_at and not moment.is_busy:
        _wake_exams_of(trainee)
    return 0 if _listening else float(pace.optimizer_calls + trainee.wake_at - trainee.steps)


def _wake_exams_of(trainee):
    # type: (Any) -> None
    if _tensors.torch._C._current_graph_task_id() >= 0:  # It steps inside the backward pass, and sees only a part.
        trainee.end()
        return
    moment.is_busy = True
    try:
        trainee.exams = trainee.exams or [_Exam(trainee, *check) for check in _checks]
        for exam in trainee.exams:
            if trainee.steps >= exam.wake_at:
                exam.at_step()
        trainee.wake_at = min(exam.wake_at for exam in trainee.exams)
    finally:
        moment.is_busy = False


def at_backward(loss):
    # type: (Any) -> float
    if not _listening:
        return _NEVER
    if moment.is_busy:
        return 0
    moment.is_busy, moment.loss = True, loss
    try:
        for exam in list(_listening):
            exam.at_backward()
    finally:
        moment.is_busy, moment.loss = False, None
    return 0 if _listening else _NEVER


def through_a_step(visit, at_most=_MAX_BACKWARDS_IN_A_STEP):
    # type: (Any, int) -> Any
    """Lets an exam call `visit(loss)` before each backward pass up to the next step. Returns how many there were."""
    count = 0
    yield NEXT_EVENT
    while moment.loss is not None:
        count += 1
        visit(moment.loss)
        yield NEXT_EVENT if count < at_most else 1
    return count


def ids_in_graphs():
    # type: () -> Any
    """Lets an exam wait for the ids that the next step's backward passes reach, or for None if they are not known."""
    graphs = []  # type: Any

    def visit(loss):
        # type: (Any) -> None
        leaves = _samples.leaves_of(loss)
        graphs.append(None if leaves is None else set(leaves))

    yield from through_a_step(visit, at_most=3)  # Any later ones are further batches of the same kind.
    return None if None in graphs else set().union(*graphs)


def next_loss():
    # type: () -> Any
    """Lets an exam wait for the next step's first loss. Returns it if it is finite, and otherwise None."""
    losses = []  # type: Any
    yield from through_a_step(lambda loss: losses.append(_samples.Sample(loss)), at_most=1)
    has_come = yield from _samples.arrival_of(losses)
    return losses[0].values[0] if has_come and losses[0].is_finite else None
