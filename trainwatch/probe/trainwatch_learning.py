"""Starts the checks of why a job's parameters cannot learn. The syntax is that of Python 3.6."""

import sys

MYPY = False
if MYPY:
    from typing import Any  # noqa: F401

    probe = None  # type: Any

_tensors = probe.load("trainwatch_tensors")
_exams = _tensors.load("trainwatch_exams")
_parts = _tensors.load("trainwatch_parts")
_loop = _tensors.load("trainwatch_no_steps").loop

# Each row is a file beside this one, and a check in it.
_CHECKS = (
    ("eval_mode", "EvalMode"),
    ("no_gradient", "NoGradient"),
    ("no_steps", "FusedSkips"),
    ("not_optimized", "NotOptimized"),
    ("stale_gradients", "StaleGradients"),
    ("still_weights", "LostUpdates"),
    ("still_weights", "ZeroRate"),
)


def _note_optimizer(optimizer):
    # type: (Any) -> None
    if not _parts.is_compiling():
        _tensors.guarded(_exams.note_optimizer, optimizer)


def _start():
    # type: () -> None
    for file, name in _CHECKS:
        _exams.add(getattr(_tensors.load("trainwatch_" + file), name))
    _parts.follow_modules()
    # Every optimizer calls this method when it is made, copied or unpickled.
    optimizer = sys.modules["torch.optim.optimizer"].Optimizer
    probe.load("trainwatch_hooks").before(optimizer, "_patch_step_function", _note_optimizer)
    _tensors.after_step.add(_loop.at_first_step)
    _tensors.after_step.add(_exams.at_step)
    _tensors.further_backward.add(_loop.at_backward)
    _tensors.before_backward.add(_exams.at_backward)


_start()
