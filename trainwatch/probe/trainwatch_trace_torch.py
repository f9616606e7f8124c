"""Checks the result of every operator of torch, for `--trace-nan`. The syntax is that of Python 3.6.

A dispatch mode sees the operators of its own thread, and of the backward passes that this starts. torch.compile is
turned off, since it would hide them.
"""

import _thread
import atexit
import sys

MYPY = False
if MYPY:
    from typing import Any  # noqa: F401

    probe = None  # type: Any

_tensors = probe.load("trainwatch_tensors")
_steps = probe.load("trainwatch_torch_steps")
_origins = _tensors.load("trainwatch_trace_origins")
_marks = _tensors.load("trainwatch_trace_marks")
_operators = _tensors.load("trainwatch_trace_operators")
torch, judge, marks = _tensors.torch, _origins.judge, _marks.marks

_IS_SUPPORTED = [int(part) for part in torch.__version__.split(".")[:2]] >= [2, 4]
_MAX_FAILURES = 20  # An odd tensor may fail one operator's check, which is no reason to give up on the others.
_MAX_NAMES = 5
_LAZY_VALUES = [getattr(torch._C.DispatchKey, name, None) for name in ("Conjugate", "Negative", "ZeroTensor")]
_NEED_THE_COMPILER = ("/torch/_higher_order_ops/", "/torch/nn/attention/", "/torch/export/")
_Mode = sys.modules["torch.utils._python_dispatch"].TorchDispatchMode  # type: Any
_known = {}  # type: Any  # This has each operator's description, or None if its check has failed.
_failures = []  # type: Any
_thread_state = _thread._local()
_spoiled = set()  # type: Any  # These are the ids of the optimizers whose weights are not finite.


class unseen(object):
    """Hides what the probe computes from autograd, autocast, functorch and the job's own modes."""

    def __enter__(self):
        # type: () -> None
        self._guards = torch._C.DisableTorchFunction(), torch._C._DisableTorchDispatch(), torch.no_grad()
        for guard in self._guards:
            guard.__enter__()

    def __exit__(self, *error):
        # type: (*Any) -> None
        for guard in reversed(self._guards):
            guard.__exit__(None, None, None)


def _check(function, step, *arguments):
    # type: (Any, Any, *Any) -> Any
    try:
        if torch._C._len_torch_function_stack() or torch._C._len_torch_dispatch_stack():
            with unseen():
                return step(*arguments)
        return step(*arguments)
    except Exception:
        if probe.is_jobs_exception():
            raise
        _origins.report_failure()
        _known[function] = None
        _failures.append(function)
        return None


def _written_by(operator, args, kwargs):
    # type: (Any, Any, Any) -> Any
    return _marks.tensors_in([args[at] if at < len(args) else kwargs.get(name) for at, name in operator.written])


def _before(function, args, kwargs, frame):
    # type: (Any, Any, Any, Any) -> Any
    """Returns what `_after` needs, or None if the operator is not checked."""
    _operators.lines.note(frame)
    if function not in _known:
        _known[function] = _operators.Operator(function)
    operator = _known[function]
    if operator is None or not operator.is_checked:
        return None
    if not operator.written or operator.is_collective:
        return operator, (), {}
    written = _written_by(operator, args, kwargs)
    return operator, written, _operators.held_by(written) if operator.reads_written else {}


def _after(operator, written, before, args, kwargs, result):
    # type: (Any, Any, Any, Any, Any, Any) -> None
    if operator.is_collective:
        _operators.note_collective((args, result))
        return
    if operator.is_read and _is_possible_loss(args[0]):
        for _, origins in _operators.held_by(_marks.tensors_in(args[:1])).values():
            judge.note_possible_loss(origins)
    if operator.written and not operator.reads_written:
        written = _written_by(operator, args, kwargs)  # The operator may have resized them.
    results = list(written) + [new for new in _marks.tensors_in((result,)) if not any(new is old for old in written)]
    found = [(tensor, _marks.kinds_in(tensor), position) for position, tensor in enumerate(results)]
    if any(kinds for _, kinds, _ in found):
        call = _operators.Call(operator, args, kwargs, before)
        bad = [(tensor, call.origins_in(tensor, kinds, at, written)) for tensor, kinds, at in found if kinds]
        for tensor, origins in bad:
            marks.replace(tensor, origins)
    for tensor, kinds, _ in found[: len(written)]:
        if not kinds:
            marks.clear(tensor)


def _is_possible_loss(value):
    # type: (Any) -> bool
    return bool(type(value) is torch.Tensor and value.requires_grad and value.numel() == 1)


class _Tracer(_Mode):  # type: ignore[misc]
    supports_higher_order_operators = True

    @classmethod
    def _should_skip_dynamo(cls):
        # type: () -> bool
        """torch would import its compiler to do that. `load` has done it without."""
        return False

    @classmethod
    def ignore_compile_internals(cls):
        # type: () -> bool
        """Otherwise a job that insists on compiling, as with fullgraph=True, would get an error."""
        return True

    def __torch_dispatch__(self, function, types, args=(), kwargs=None):
        # type: (Any, Any, Any, Any) -> Any
        kwargs = kwargs or {}
        # torch turns these off for a mode, and on again afterwards. An operator made of others gives wrong results
        # without them.
        for key in _LAZY_VALUES:
            torch._C._dispatch_tls_set_dispatch_key_excluded(key, False)
        is_on = len(_failures) < _MAX_FAILURES and _steps.graphs.capturing() is None
        state = _check(function, _before, function, args, kwargs, sys._getframe().f_back) if is_on else None
        try:
            result = function(*args, **kwargs)
        except BaseException as error:
            # From Python 3.11 on, this takes the mode out of the traceback.
            BaseException.with_traceback(error, error.__traceback__ and error.__traceback__.tb_next)
            raise
        if state is not None:
            _check(function, _after, state[0], state[1], state[2], args, kwargs, result)
        return result


class _Following(object):
    """Keeps the mode on in one thread. Left to torch, it would be freed so late that Python could abort."""

    def __init__(self):
        # type: () -> None
        self._mode, self._thread, self._this_thread, self._torch = (
            _Tracer(),
            _thread.get_ident(),
            _thread.get_ident,
            torch._C,
        )
        torch._C._push_on_torch_dispatch_stack(self._mode)

    def __del__(self):
        # type: () -> None
        core = self._torch
        is_alone = self._this_thread() == self._thread and core._len_torch_dispatch_stack() == 1
        if is_alone and core._get_dispatch_stack_at(0) is self._mode:
            core._pop_torch_dispatch_stack(None)


def follow_this_thread():
    # type: () -> None
    """Inside one of the job's modes it must wait, since the end of that one would take off ours."""
    is_free = not torch._C._len_torch_dispatch_stack() and torch._C._current_graph_task_id() < 0
    if is_free and not hasattr(_thread_state, "following"):
        _thread_state.following = _Following()


def _note_loss(loss):
    # type: (Any) -> None
    with unseen():
        tensor = _marks.readable(loss)
        if tensor is not None and not tensor.is_complex():
            held = _operators.held_by([tensor])
            judge.note_loss([origin for _, origins in held.values() for origin in origins], tensor.item())
    follow_this_thread()


def _note_new_weights(_, optimizer, *args, **kwargs):
    # type: (Any, Any, *Any, **Any) -> None
    follow_this_thread()  # Ray Train, for one, trains in a thread of its own.
    if not _tensors.pace.step:
        _tensors.guarded(_note_initial, optimizer)


def _note_initial(optimizer):
    # type: (Any) -> None
    for _, origins in _operators.held_by(_marks.tensors_in(_weights_of(optimizer))).values():
        for origin in origins:
            origin.phase, origin.fields["reason"] = None, "initial"


def _weights_of(optimizer):
    # type: (Any) -> Any
    groups = _tensors.load("trainwatch_models").state_of(optimizer).get("param_groups", ())
    return [weight for group in groups for weight in group["params"]]


def _spoils_weights(origin):
    # type: (Any) -> bool
    """A parameter may hold a mask, as the transitions of a CRF do, or have come with rows that are never used."""
    return bool(origin.is_in_loss or not (origin.rank == _origins.WRITTEN or origin.fields.get("reason") == "initial"))


def _note_step(optimizer):
    # type: (Any) -> None
    weights, bad, origins = _weights_of(optimizer), [], []
    with unseen():
        for weight in weights:
            tensor = _marks.readable(weight)
            held = _operators.held_by([tensor]) if tensor is not None and weight.grad is not None else {}
            made = [origin for _, found in held.values() for origin in found if _spoils_weights(origin)]
            if made:
                bad.append(weight)
                origins += made
    if not bad:
        _spoiled.discard(id(optimizer))
        if judge.latest_loss is None:
            judge.note_healthy_step()
    elif id(optimizer) not in _spoiled:
        _spoiled.add(id(optimizer))
        _report(judge.ranked(origins)[0], optimizer, bad, len(weights))


def _report(origin, optimizer, bad, all_weights):
    # type: (Any, Any, Any, int) -> None
    if origin.rank == _origins.RECEIVED:
        return
    if origin.phase != "backward" and not origin.is_in_loss:
        origin.phase = "optimizer"
    origin.fields["weights"] = _tensors.load("trainwatch_models").names_of(bad[:_MAX_NAMES])
    origin.fields.update(bad_weights=len(bad), all_weights=all_weights, optimizer=type(optimizer).__name__)
    judge.send(origin)


def start(_):
    # type: (Any) -> None
    if not _IS_SUPPORTED:
        probe.send("check_failures", "this torch, since --trace-nan needs 2.4 or later")
        return
    judge.counts_steps = True
    _tensors.never_compile(sys.modules[__name__].__code__)
    _tensors.before_backward.add(_note_loss)
    _tensors.after_step.add(_note_step)
    _tensors.load("trainwatch_trace_loaders").follow_fetchers()
    probe.load("trainwatch_hooks").after(torch.optim.Optimizer, "add_param_group", _note_new_weights)
    follow_this_thread()
    atexit.register(lambda: vars(_thread_state).clear())


class _Stance(object):
    """Stands in for set_stance("force_eager"), which would break what cannot run without the compiler."""

    skip_guard_eval_unsafe, backend = False, None

    @property
    def stance(self):
        # type: () -> str
        """torch.cond, FlexAttention and torch.export call the compiler by themselves."""
        callers = (frame.f_code.co_filename for frame in _origins.places.frames())
        return "default" if any(part in file for file in callers for part in _NEED_THE_COMPILER) else "force_eager"


def stop_compiling(frames):
    # type: (Any) -> None
    """`frames` is torch._dynamo.eval_frame."""
    if hasattr(frames, "_stance"):
        frames._stance = _Stance()
    elif _IS_SUPPORTED:  # torch has had stances since 2.6.
        frames.config.disable = True
