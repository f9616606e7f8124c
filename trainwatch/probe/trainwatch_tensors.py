"""The one way by which the probe's checks come to look at torch's tensors. The syntax is that of Python 3.6.

It keeps the rules that hold for all of them. A check never runs while a CUDA graph is captured, inside a compiled
region or under one of the job's modes. torch.compile never compiles it. If it fails, it is turned off.
"""

import sys

MYPY = False
if MYPY:
    from typing import Any, Callable  # noqa: F401

    probe = None  # type: Any

_graphs = probe.load("trainwatch_torch_steps").graphs
report_failure = probe.load("trainwatch_check_failures").report
torch = sys.modules["torch"]  # type: Any
_frames = getattr(getattr(torch._C, "_dynamo", None), "eval_frame", None)  # type: Any
# An older torch skips a marked function, but not what that calls. There the compiler is off while a check runs.
_skips_calls = hasattr(_frames, "set_code_exec_strategy")
swap_compiler = None if _skips_calls else getattr(_frames, "set_eval_frame", None)  # type: Any

# The checks share this much of a step, which is 1% of one of 10 ms and 0.2% of one of 50 ms or more.
_LEAST_ALLOWANCE_S = 100e-6
_ALLOWED_SHARE = 0.002
_STEPS_TIMED = 8
_MAX_OPTIMIZERS = 2000  # A job may make a new one for every step.
NEVER = float("inf")
_CODE = type((lambda: None).__code__)
_KNOWN_DEVICES = ("cpu", "cuda")  # Others, such as XLA's, would compile or wait for whatever is asked of them.


def never_compile(code):
    # type: (Any) -> None
    """Marks a file's functions as skipped. torch.compile would take each for a part of the step that calls it."""
    if _skips_calls:
        skip = _frames._FrameAction.SKIP
        _frames.set_code_exec_strategy(code, _frames._FrameExecStrategy(skip, skip))
    elif hasattr(_frames, "skip_code"):
        _frames.skip_code(code)
    for inner in code.co_consts:
        if type(inner) is _CODE:
            never_compile(inner)


def load(name):
    # type: (str) -> Any
    """Does what `probe.load` does, for a file whose functions a compiled step may call."""
    is_new = name not in sys.modules
    module = probe.load(name)
    if is_new:
        never_compile(module.__code__)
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
function_modes = getattr(torch._C, "_len_torch_function_stack", int)
dispatch_modes = getattr(torch._C, "_len_torch_dispatch_stack", int)


class _Pace(object):
    """Follows the steps. trainwatch_routine.py keeps it up to date, also while no check runs."""

    def __init__(self):
        # type: () -> None
        self.step = 0  # This many steps have ended, as the step counter has them.
        self.optimizer_calls = 0  # A step may have several.
        self.optimizer_id = 0
        self.last_steps = {}  # type: Any  # By its id, this has the latest step of each optimizer that is in use.
        self.passes = self.passes_at_step = 0  # These count backward passes: all, and those up to the last step.
        self.first_new_node = 0  # A node with at least this number was made after the last step or backward pass.
        self.last_loss = None  # type: Any  # This is the latest that was finite.
        self.last_loss_at = 0.0  # This is a Unix time.
        self.training_models = []  # type: Any  # These are weak references to models that were in training mode.
        self.wake_at = 0.0  # From this time on, `after_step` is not idle.
        self.step_s = 0.0
        self.allowance_s = _LEAST_ALLOWANCE_S  # All checks together may take this long in a step.
        self._timed = (0, None)  # type: Any

    def time_steps(self):
        # type: () -> None
        steps, began_at = self.step - self._timed[0], self._timed[1]
        if steps >= _STEPS_TIMED or self.step <= _STEPS_TIMED:
            now = probe.real.monotonic()
            if began_at is not None and steps > 0:
                self.step_s = (now - began_at) / steps
                self.allowance_s = max(_LEAST_ALLOWANCE_S, _ALLOWED_SHARE * self.step_s)
            self._timed = (self.step, now)
            if len(self.last_steps) > _MAX_OPTIMIZERS:
                recent = self.step - _STEPS_TIMED
                self.last_steps = {key: step for key, step in self.last_steps.copy().items() if step > recent}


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
    compiler = swap_compiler(None) if swap_compiler else None
    try:
        if _graphs.capturing() is not None:
            return True
        if function_modes() or dispatch_modes():
            with torch._C.DisableTorchFunction(), torch.utils._mode_utils.no_dispatch():
                check(*arguments)
        else:
            check(*arguments)
    except Exception:
        if probe.is_jobs_exception():
            raise
        report_failure()
        return False
    finally:
        if compiler is not None:
            swap_compiler(compiler)
    return True


class Event(object):
    """A moment in training at which checks run.

    A check with nothing to do takes itself off, or returns the number of the next such moment that it needs. The
    event is idle until the least of those numbers, or until it is woken. A check may still be run earlier.
    """

    def __init__(self):
        # type: () -> None
        self.checks = ()  # type: Any
        self.idle_until = 0  # type: float
        self._is_woken = False

    def add(self, check):
        # type: (Callable[..., Any]) -> None
        if check not in self.checks:
            self.checks += (check,)
            self.wake()

    def remove(self, check):
        # type: (Callable[..., Any]) -> None
        self.checks = tuple(other for other in self.checks if other != check)

    def wake(self):
        # type: () -> None
        self.idle_until, self._is_woken = 0, True

    def fire(self, *arguments):
        # type: (*Any) -> None
        if swap_compiler or function_modes() or dispatch_modes() or _graphs.capturing() is not None:
            guarded(self.call, *arguments)
        else:
            self.call(*arguments)

    def call(self, *arguments):
        # type: (*Any) -> None
        """Runs the checks where it is known that no mode is on, and no graph is being captured."""
        self.idle_until, self._is_woken, earliest = 0, False, NEVER
        for check in self.checks:
            try:
                needed = check(*arguments) or 0
                if needed < earliest:
                    earliest = needed
            except Exception:
                if probe.is_jobs_exception():
                    raise
                report_failure()
                self.remove(check)
        if not self._is_woken:
            self.idle_until = earliest


# It has the loss, which is one number with a graph, and is numbered by `pace.passes`. Even while it is idle, it fires
# for a loss that is not finite or not on the CPU, and if one of `pace.training_models` has left that mode.
before_backward = Event()
further_backward = Event()  # It follows that one for each pass of a step but the first, and is never idle.
# It has the optimizer, and is numbered by `pace.optimizer_calls`. `pace.step` includes this step. Even while it is
# idle, it fires for another optimizer than the last, and from `pace.wake_at` on.
after_step = Event()
# These two are never idle.
new_indices = Event()  # It has a DataLoader's iterator, and the indices that it has drawn for a batch.
new_batch = Event()  # It has the iterator, and the batch that the loop is about to get.
