"""Checks the results of every computation of JAX, for `--trace-nan`. The syntax is that of Python 3.6.

jit stays on, and the job gets the results that it would have had. Only a computation with a result that is not finite
is run again, by trainwatch_trace_jaxprs.py. The loss is whatever jax.grad or jax.value_and_grad differentiates.
"""

import _thread
import collections
import functools
import sys
import weakref

MYPY = False
if MYPY:
    from typing import Any  # noqa: F401

    probe = None  # type: Any

_origins = probe.load("trainwatch_trace_origins")
_jaxprs = probe.load("trainwatch_trace_jaxprs")
_core, _source_info = sys.modules["jax._src.core"], sys.modules["jax._src.source_info_util"]  # type: Any, Any
judge, Value = _origins.judge, _jaxprs.Value

_MAX_FAILURES = 20
_SMALL_UP_TO = 50  # A computation with no more operations than these, and no loss, is run again every time.
_REPLAYS = 4  # After these, a larger one whose results go bad in the same way is taken to have the same origins.
_MAX_OUTCOMES = 64
_CALLS_FOR_HABITS = 3
_NOWHERE = _jaxprs.Context(None, "", "", False)
_marks = {}  # type: Any  # This has a weak reference and the origins of each bad array, by its id.
_computations = weakref.WeakKeyDictionary()  # type: Any
_thread_state = _thread._local()
_failures = []  # type: Any

Outcome = collections.namedtuple("Outcome", "replays losses origins")


class _Computation(object):
    def __init__(self, jaxpr):
        # type: (Any) -> None
        self.has_loss = _jaxprs.has_loss(jaxpr)
        self.is_small = not self.has_loss and sum(1 for _ in _jaxprs.operations_in(jaxpr)) <= _SMALL_UP_TO
        self.calls = 0
        self.outcomes = {}  # type: Any


def _check(step, *arguments):
    # type: (Any, *Any) -> Any
    """What the probe itself computes with JAX is not traced."""
    if getattr(_thread_state, "is_checking", False) or len(_failures) >= _MAX_FAILURES:
        return None
    _thread_state.is_checking = True
    try:
        with sys.modules["jax"].debug_nans(False), sys.modules["jax"].transfer_guard("allow"):
            return step(*arguments)
    except Exception:
        if probe.is_jobs_exception():
            raise
        _origins.report_failure()
        _failures.append(step)
        return None
    finally:
        _thread_state.is_checking = False


def _mark(array, origins):
    # type: (Any, Any) -> None
    key, forget = id(array), _marks.pop
    _marks[key] = weakref.ref(array, lambda _: forget(key, None)), origins


def _origins_on(array):
    # type: (Any) -> Any
    return _marks.get(id(array), (None, ()))[1]


def _described(array, origins, position, place):
    # type: (Any, Any, int, Any) -> Any
    """An argument that no computation was seen to make has come from the host."""
    kinds = _jaxprs.kinds_in(array)
    if kinds and not origins:
        rank = _origins.rank_of_found(kinds) if getattr(array, "ndim", 0) else _origins.WRITTEN
        origins = (_origins.Origin("data", kinds, "", place, rank, is_exact=False),)
        origins[0].argument = position
    return Value(array, kinds, origins if kinds else ())


def _keep(arguments, donated):
    # type: (Any, Any) -> Any
    """Returns the arguments with their origins, or None if running them again would need another host."""
    if not all(getattr(array, "is_fully_addressable", True) for array in arguments):
        return None
    is_copied = [gives and hasattr(array, "is_deleted") for array, gives in zip(arguments, donated)]
    return [(array.copy() if copies else array, _origins_on(array)) for array, copies in zip(arguments, is_copied)]


def _look(jaxpr, name, kept, results):
    # type: (Any, str, Any, Any) -> None
    if jaxpr not in _computations:
        _computations[jaxpr] = _Computation(jaxpr)
    computation, kinds = _computations[jaxpr], tuple(map(_jaxprs.kinds_in, results))
    computation.calls += 1
    is_learning_habits = computation.has_loss and computation.calls <= _CALLS_FOR_HABITS
    if any(kinds) or is_learning_habits:
        context = _jaxprs.context_within(_NOWHERE, _source_info.current(), name)
        arguments = [_described(array, origins, at, context.place) for at, (array, origins) in enumerate(kept)]
        judge.ranked(origin for value in arguments for origin in value.origins)
    if not any(kinds):
        if computation.has_loss:
            _origins.note_step(())
        return
    outcome = _outcome(computation, jaxpr, arguments, kinds, context)
    for array, held, origins in zip(results, kinds, outcome.origins):
        if held:
            _mark(array, origins or (_unseen_origin(held, context),))
    for origins in outcome.losses:
        _origins.note_step(origins)


def _unseen_origin(kinds, context):
    # type: (Any, Any) -> Any
    """Stands for a value that came only from the compiled computation, which may round in another way."""
    return _origins.Origin(None, kinds, "", context.place, is_exact=False)


def _outcome(computation, jaxpr, arguments, kinds, context):
    # type: (_Computation, Any, Any, Any, Any) -> Any
    key = kinds, tuple((value.kinds, value.origins and value.origins[0].habit()) for value in arguments)
    known = computation.outcomes.get(key, Outcome(0, (), ()))
    if known.replays >= _REPLAYS and not computation.is_small:
        return known
    replay, replays = _jaxprs.Replay(), known.replays + 1
    try:
        origins = [value.origins for value in replay.run(jaxpr, arguments, context)]
    except _jaxprs.CannotReplay:
        suspects = [value.origins for value in arguments] + replay.losses[-1:]
        origins, replays = [judge.ranked(origin for some in suspects for origin in some)] * len(kinds), _REPLAYS
    if len(computation.outcomes) >= _MAX_OUTCOMES:
        computation.outcomes.clear()
    computation.outcomes[key] = Outcome(replays, replay.losses, origins)
    return computation.outcomes[key]


def _note_loss(_, loss):
    # type: (Any, Any) -> None
    if isinstance(loss, _core.Tracer):
        # Nothing uses the result, and so it is no part of what gets compiled.
        sys.modules["jax._src.ad_checkpoint"].checkpoint_name(loss, _jaxprs.LOSS_NAME)
    elif getattr(loss, "is_fully_addressable", True):
        _origins.note_step(_described(loss, _origins_on(loss), 0, _origins.places.users_line()).origins)


def start(api):
    # type: (Any) -> None
    """`api` is jax._src.api."""
    pjit = sys.modules["jax._src.pjit"]  # type: Any
    if not (hasattr(pjit, "_pjit_call_impl_python") and hasattr(pjit, "_get_fastpath_data")):
        probe.send("check_failures", "this JAX, which --trace-nan does not know")
        return
    call = pjit._pjit_call_impl_python

    @functools.wraps(call)
    def call_and_check(*arguments, **options):
        # type: (*Any, **Any) -> Any
        kept = _check(_keep, arguments, options.get("donated_invars", ()))
        try:
            answer = call(*arguments, **options)
        except BaseException as error:
            # From Python 3.11 on, this takes the wrapper out of the traceback.
            BaseException.with_traceback(error, error.__traceback__ and error.__traceback__.tb_next)
            raise
        if kept is not None:
            _check(_look, options.get("jaxpr"), options.get("name"), kept, answer[0])
        return answer

    pjit._pjit_call_impl_python = call_and_check
    pjit._get_fastpath_data = lambda *arguments, **options: None  # With it, later calls would run no Python.
    probe.load("trainwatch_hooks").after(api, "_check_scalar", functools.partial(_check, _note_loss))
