"""Hooks torch's steps and backward passes for the checks on tensors. The syntax is that of Python 3.6.

By the time that a hook runs, the job's own work has pushed all of ours out of the processor's caches. Each further
function then costs some 5 microseconds, however little it does. So these note a few facts in `pace` themselves, and
at most steps of a healthy job they call no check.
"""

import sys
import time

MYPY = False
if MYPY:
    from typing import Any  # noqa: F401

    probe = None  # type: Any

_tensors = probe.load("trainwatch_tensors")
_steps = probe.load("trainwatch_torch_steps")
_torch, _pace, _graphs = _tensors.torch, _tensors.pace, _steps.graphs
_after_step, _before_backward = _tensors.after_step, _tensors.before_backward
_swap_compiler = _tensors.swap_compiler
_function_modes, _dispatch_modes = _tensors.function_modes, _tensors.dispatch_modes
_Tensor, _get_frame, _monotonic, _unix_time = _torch.Tensor, sys._getframe, probe.real.monotonic, time.time
_read_attribute = object.__getattribute__

_FILES_OF_CHECKS = ("nan_finder", "learning", "memory")
_HAS_HOOKS = int(_torch.__version__.partition(".")[0]) >= 2  # Older optimizers have none.

# This file is loaded while torch is still being imported, so these are set later.
_held_batches = ()  # type: Any
_next_node_number = int  # type: Any


def _note_step(optimizer, step):
    # type: (Any, int) -> None
    pace, key = _pace, id(optimizer)
    pace.step = pace.last_steps[key] = step
    pace.optimizer_calls += 1
    pace.passes_at_step, pace.first_new_node = pace.passes, _next_node_number()
    if pace.optimizer_calls >= _after_step.idle_until or key != pace.optimizer_id or _monotonic() >= pace.wake_at:
        pace.optimizer_id = key
        pace.time_steps()
        _after_step.fire(optimizer)


def _note_backward(loss):
    # type: (Any) -> None
    if loss.numel() != 1 or loss.is_leaf:
        return
    pace = _pace
    pace.passes += 1
    pace.first_new_node = _next_node_number()
    is_routine = pace.passes < _before_backward.idle_until and type(loss) is _Tensor and loss.is_cpu
    for reference in pace.training_models:
        model = reference()
        if model is not None and _read_attribute(model, "__dict__").get("training") is not True:
            is_routine = False
    number = loss.item() if is_routine else 0.0
    if is_routine and number - number == 0:
        pace.last_loss, pace.last_loss_at = number, _unix_time()
        while _held_batches and _held_batches[0].held_until <= pace.step + 1:
            _held_batches.popleft().content = None
    else:
        _before_backward.call(loss)
    if pace.passes > pace.passes_at_step + 1:
        _tensors.further_backward.call(loss)


def _hook_backward():
    # type: () -> None
    """backward() calls this short function just before it runs the engine, so no stack shows the probe meanwhile."""
    to_tuple, backward = _torch.autograd._tensor_or_tensors_to_tuple, _torch.autograd.backward.__code__

    def to_tuple_and_check(tensors, length):
        # type: (Any, int) -> Any
        caller = _get_frame(1)
        if caller.f_code is backward and length == 1:
            root = caller.f_locals["tensors"][0]
            # A reentrant checkpoint calls backward() too, from inside the loss's own, and gives it gradients.
            is_known = type(root) is _Tensor or type(root).__name__ == "DTensor"
            if is_known and (tensors is None or _torch._C._current_graph_task_id() < 0):
                try:
                    if _swap_compiler or _function_modes() or _dispatch_modes() or _graphs.capturing() is not None:
                        _tensors.guarded(_note_backward, root)
                    else:
                        _note_backward(root)
                except Exception:
                    if probe.is_jobs_exception():
                        raise
                    _tensors.report_failure()
        try:
            return to_tuple(tensors, length)
        except BaseException as error:
            # From Python 3.11 on, this takes the wrapper out of the traceback.
            BaseException.with_traceback(error, error.__traceback__ and error.__traceback__.tb_next)
            raise

    _torch.autograd._tensor_or_tensors_to_tuple = to_tuple_and_check


def follow_loaders(dataloader):
    # type: (Any) -> None
    """`dataloader` is torch.utils.data.dataloader."""
    global _held_batches
    if not _HAS_HOOKS:
        return
    hooks, batches = probe.load("trainwatch_hooks"), _tensors.load("trainwatch_nan_batches").batches
    _held_batches = batches.held
    hooks.on_result(dataloader._BaseDataLoaderIter, "_next_index", batches.note_indices)
    for cls in (dataloader._SingleProcessDataLoaderIter, dataloader._MultiProcessingDataLoaderIter):
        hooks.on_result(cls, "_next_data", batches.note_batch)


def start(optimizers):
    # type: (Any) -> None
    """Starts the checks. `optimizers` is torch.optim.optimizer."""
    global _next_node_number
    if not _HAS_HOOKS:
        return
    # autograd numbers its nodes as it makes them. Before torch 2.1 it does not tell the numbers.
    _next_node_number = getattr(getattr(_torch._C, "_autograd", None), "_get_sequence_nr", int)
    for name in (__name__, "trainwatch_tensors", "trainwatch_check_failures", "trainwatch_hooks", "trainwatch_places"):
        _tensors.never_compile(probe.load(name).__code__)
    _hook_backward()
    _steps.observers.append(_note_step)
    for name in _FILES_OF_CHECKS:
        _tensors.guarded(_tensors.load, "trainwatch_" + name)
