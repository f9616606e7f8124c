"""The one way by which the probe's checks come to look at torch's tensors. The syntax is that of Python 3.6.

It keeps the rules that hold for all of them. A check never runs while a CUDA graph is captured, inside a compiled
region or under one of the job's modes. torch.compile never compiles it. If it fails, it is turned off.
"""

import sys

MYPY = False
if MYPY:
    from typing import Any, Callable  # noqa: F401

    probe = None  # type: Any

_report_failure = probe.load("trainwatch_check_failures").report
torch = sys.modules["torch"]  # type: Any
_frames = getattr(getattr(torch._C, "_dynamo", None), "eval_frame", None)  # type: Any
# An older torch skips a marked function, but not what that calls. There the compiler is off while a check runs.
_skips_calls = hasattr(_frames, "set_code_exec_strategy")
_swap_compiler = None if _skips_calls else getattr(_frames, "set_eval_frame", None)  # type: Any

# The checks share this much of a step, which is 1% of one of 10 ms and 0.2% of one of 50 ms or more.
_LEAST_ALLOWANCE_S = 100e-6
_ALLOWED_SHARE = 0.002
_STEPS_TIMED = 8
_CODE = type((lambda: None).__code__)
_KNOWN_DEVICES = ("cpu", "cuda")  # Others, such as XLA's, would compile or wait for whatever is asked of them.
_FILES_OF_CHECKS = ("nan_finder", "learning", "memory")


def _never_compile(code):
    # type: (Any) -> None
    """Marks a file's functions as skipped. torch.compile would take each for a part of the step that calls it."""
    if _skips_calls:
        skip = _frames._FrameAction.SKIP
        _frames.set_code_exec_strategy(code, _frames._FrameExecStrategy(skip, skip))
    elif hasattr(_frames, "skip_code"):
        _frames.skip_code(code)
    for inner in code.co_consts:
        if type(inner) is _CODE:
            _never_compile(inner)


def load(name):
    # type: (str) -> Any
    """Does what `probe.load` does, for a file whose functions a compiled step may call."""
    is_new = name not in sys.modules
    module = probe.load(name)
    if is_new:
        _never_compile(module.__code__)
    return module


def is_sharded(cls):
    # type: (Any) -> bool
    return bool(cls.__name__ == "DTensor" and cls.__module__.startswith("torch.distributed."))


def local(tensor):
    # type: (Any) -> Any
    """Returns the values that this process holds as a plain tensor outside the graph, or None if it is not known how.

    Of a DTensor that is the local shard, since anything else would start a collective.
    """
    cls = type(tensor)
    if cls is not torch.Tensor and cls is not torch.nn.Parameter:
        return local(tensor._local_tensor) if is_sharded(cls) else None
    if tensor.layout is not torch.strided or getattr(tensor, "is_nested", False) or _is_wrapped(tensor):
        return None
    return tensor.detach() if tensor.device.type in _KNOWN_DEVICES else None


_is_wrapped = getattr(getattr(torch._C, "_functorch", None), "is_functorch_wrapped_tensor", lambda _: False)
_function_modes = getattr(torch._C, "_len_torch_function_stack", int)
_dispatch_modes = getattr(torch._C, "_len_torch_dispatch_stack", int)


class _Pace(object):
    """Follows the steps. `step` is the number of those that have ended, as the step counter has them."""

    def __init__(self):
        # type: () -> None
        self.step = 0
        self.step_s = 0.0
        self.allowance_s = _LEAST_ALLOWANCE_S  # All checks together may take this long in a step.
        self._timed = (0, None)  # type: Any

    def note(self, step):
        # type: (int) -> None
        self.step = step
        steps, began_at = step - self._timed[0], self._timed[1]
        if steps >= _STEPS_TIMED or step <= _STEPS_TIMED:
            now = probe.real.monotonic()
            if began_at is not None and steps > 0:
                self.step_s = (now - began_at) / steps
                self.allowance_s = max(_LEAST_ALLOWANCE_S, _ALLOWED_SHARE * self.step_s)
            self._timed = (step, now)


pace = _Pace()


class Budget(object):
    """Keeps work that is done now and then to a share of the allowance: `if budget.is_open(): with budget: ...`.

    It begins with a credit, so that the first steps can be looked at closely, and never saves up more than that.
    """

    def __init__(self, share, credit_s):
        # type: (float, float) -> None
        self._share, self._credit_s = share, credit_s
        self._left_s, self._step, self._began_at = credit_s, 0, 0.0

    def is_open(self):
        # type: () -> bool
        earned_s = (pace.step - self._step) * self._share * pace.allowance_s
        self._left_s, self._step = min(self._credit_s, self._left_s + earned_s), pace.step
        return self._left_s > 0

    def __enter__(self):
        # type: () -> None
        self._began_at = probe.real.cpu_time()

    def __exit__(self, *error):
        # type: (*Any) -> None
        self._left_s -= probe.real.cpu_time() - self._began_at


def guarded(check, *arguments):
    # type: (Any, *Any) -> bool
    """Calls a check, unseen by any mode of the job. Returns False if it failed, and so must not run again."""
    compiler = _swap_compiler(None) if _swap_compiler else None
    try:
        if _steps.graphs.capturing() is not None:
            return True
        if _function_modes() or _dispatch_modes():
            with torch._C.DisableTorchFunction(), torch.utils._mode_utils.no_dispatch():
                check(*arguments)
        else:
            check(*arguments)
    except Exception:
        if probe.is_jobs_exception():
            raise
        _report_failure()
        return False
    finally:
        if compiler is not None:
            _swap_compiler(compiler)
    return True


class Event(object):
    """A moment in training at which checks run. One that has nothing to do for a while takes itself off."""

    def __init__(self):
        # type: () -> None
        self.checks = ()  # type: Any

    def add(self, check):
        # type: (Callable[..., None]) -> None
        if check not in self.checks:
            self.checks += (check,)

    def remove(self, check):
        # type: (Callable[..., None]) -> None
        self.checks = tuple(other for other in self.checks if other != check)

    def fire(self, *arguments):
        # type: (*Any) -> None
        if _swap_compiler or _function_modes() or _dispatch_modes() or _steps.graphs.capturing() is not None:
            for check in self.checks:
                if not guarded(check, *arguments):
                    self.remove(check)
        else:
            self.call(*arguments)

    def call(self, *arguments):
        # type: (*Any) -> None
        """Runs the checks where it is known that no mode is on, and no graph is being captured."""
        for check in self.checks:
            try:
                check(*arguments)
            except Exception:
                if probe.is_jobs_exception():
                    raise
                _report_failure()
                self.remove(check)


before_backward = Event()  # It has the loss, which is one number with a graph.
after_step = Event()  # It has the optimizer. `pace.step` includes this step.
new_indices = Event()  # It has a DataLoader's iterator, and the indices that it has drawn for a batch.
new_batch = Event()  # It has the iterator, and the batch that the loop is about to get.


def _note_step(optimizer, step):
    # type: (Any, int) -> None
    pace.note(step)
    after_step.fire(optimizer)


def _hook_backward():
    # type: () -> None
    """backward() calls this short function just before it runs the engine, so no stack shows the probe meanwhile."""
    to_tuple, backward = torch.autograd._tensor_or_tensors_to_tuple, torch.autograd.backward.__code__

    def to_tuple_and_check(tensors, length):
        # type: (Any, int) -> Any
        caller = sys._getframe(1)
        if caller.f_code is backward and length == 1:
            root = caller.f_locals["tensors"][0]
            # A reentrant checkpoint calls backward() too, from inside the loss's own, and gives it gradients.
            is_known = type(root) is torch.Tensor or type(root).__name__ == "DTensor"
            if is_known and (tensors is None or torch._C._current_graph_task_id() < 0):
                _any_backward.fire(root)
        try:
            return to_tuple(tensors, length)
        except BaseException as error:
            # From Python 3.11 on, this takes the wrapper out of the traceback.
            BaseException.with_traceback(error, error.__traceback__ and error.__traceback__.tb_next)
            raise

    torch.autograd._tensor_or_tensors_to_tuple = to_tuple_and_check


def _note_backward(root):
    # type: (Any) -> None
    if root.numel() == 1 and root.grad_fn is not None:
        before_backward.call(root)


_any_backward = Event()
_any_backward.add(_note_backward)


def follow_loaders(dataloader):
    # type: (Any) -> None
    """`dataloader` is torch.utils.data.dataloader."""
    hooks = probe.load("trainwatch_hooks")
    hooks.on_result(dataloader._BaseDataLoaderIter, "_next_index", _note_indices)
    for cls in (dataloader._SingleProcessDataLoaderIter, dataloader._MultiProcessingDataLoaderIter):
        hooks.on_result(cls, "_next_data", _note_batch)


def _note_indices(iterator, indices):
    # type: (Any, Any) -> Any
    new_indices.fire(iterator, indices)
    return indices


def _note_batch(iterator, batch):
    # type: (Any, Any) -> Any
    new_batch.fire(iterator, batch)
    return batch


def start(optimizers):
    # type: (Any) -> None
    """Starts the checks. They need torch 2.0, which has hooks for optimizers. `optimizers` is torch.optim.optimizer."""
    if not hasattr(optimizers, "register_optimizer_step_post_hook"):
        return
    for name in (__name__, "trainwatch_check_failures", "trainwatch_hooks", "trainwatch_places"):
        _never_compile(probe.load(name).__code__)
    _hook_backward()
    _steps.observers.append(_note_step)
    for name in _FILES_OF_CHECKS:
        guarded(load, "trainwatch_" + name)


_steps = probe.load("trainwatch_torch_steps")
