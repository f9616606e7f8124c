"""Follows a torch job's memory from step to step, so that a later lack of it can be explained.

Most steps are passed over. model/tensor_memory.py defines the message.
The syntax is that of Python 3.6.
"""

import sys
import traceback
import weakref

MYPY = False
if MYPY:
    from typing import Any  # noqa: F401

    probe = None  # type: Any

_tensors = probe.load("trainwatch_tensors")
_allocators = _tensors.load("trainwatch_allocators")
_batch_sizes = _tensors.load("trainwatch_batch_sizes")
_failed_allocation = _tensors.load("trainwatch_failed_allocation")
_model_state = _tensors.load("trainwatch_model_state")
_places = _tensors.load("trainwatch_places")
_torch, _pace, _monotonic = _tensors.torch, _tensors.pace, probe.real.monotonic

# A leak may fill the memory within a second. So a reading is also due whenever the steps have risen by this factor.
_READ_EVERY_S = 1.0
_READ_AT_TIMES_THE_STEPS = 1.25
_MEASURE_STATE_EVERY_S = 60.0
# Whatever is done again waits for at least this multiple of the time that it took.
_PAUSE_TIMES_THE_COST = 2000
_SMALLEST_CHANGE_BYTES = 1 << 20  # A job whose memory stays level sends nothing.
_PASSES_LOOKED_AT = (2, 4, 8, 16, 32, 64)  # With gradient accumulation, many batches come before the first step.
_MODELS_FOLLOWED = 4
_FIGURES = ("allocated_bytes", "reserved_bytes", "peak_bytes")


def _due_after(began_cpu_s, least_s):
    # type: (float, float) -> Any
    return _monotonic() + max(least_s, _PAUSE_TIMES_THE_COST * (probe.real.cpu_time() - began_cpu_s))


def _frames_of_job():
    # type: () -> Any
    return [frame for frame in _places.frames() if not frame.f_code.co_filename.startswith(probe.HERE)]


class _Follower(object):
    def __init__(self):
        # type: () -> None
        self.batch_sizes = _batch_sizes.BatchSizes()
        self.in_training_mode = set()  # type: Any  # The modules with these ids were in that mode at a step.
        self.lines_of_step = {}  # type: Any  # This has the line that each function was at during a step.
        self._gpus = _allocators.GpuAllocators()
        self._devices = []  # type: Any
        self._sent = []  # type: Any
        self._read_at_step = self._measure_at = self._describe_at = 0.0

    def after_step(self, optimizer):
        # type: (Any) -> Any
        if _pace.step >= self._read_at_step or _monotonic() >= _pace.wake_at:
            self._read(optimizer)
        return _pace.optimizer_calls + self._read_at_step - _pace.step

    def before_backward(self, loss):
        # type: (Any) -> Any
        for reference in _pace.training_models:
            model = reference()
            # In a job that goes on training after eval(), that mode is no sign of an evaluation.
            if model is not None and not _model_state.is_in_training_mode(model):
                self.in_training_mode, _pace.training_models = set(), []
        return _tensors.NEVER

    def before_further_backward(self, loss):
        # type: (Any) -> None
        if not _pace.step and _pace.passes in _PASSES_LOOKED_AT:
            self.batch_sizes.note(_frames_of_job())

    def _read(self, optimizer):
        # type: (Any) -> None
        frames = _frames_of_job()
        state = self._measure_state(optimizer, frames) if _monotonic() >= self._measure_at else {}
        began_cpu_s, step = probe.real.cpu_time(), _pace.step
        self.batch_sizes.note(frames)
        self.lines_of_step = {(frame.f_code.co_filename, frame.f_code.co_name): frame.f_lineno for frame in frames}
        try:
            readings = [_allocators.read_host()] + self._gpus.read(self._devices)
            if state or self._differ_from_sent(readings):
                probe.send("tensor_memory", {"step": step, "devices": readings, "state": state})
                self._sent = readings
        except OSError:  # The pipe is full, or the job has used up its descriptors.
            if probe.is_jobs_exception():
                raise
        self._read_at_step, _pace.wake_at = _READ_AT_TIMES_THE_STEPS * step, _due_after(began_cpu_s, _READ_EVERY_S)

    def _measure_state(self, optimizer, frames):
        # type: (Any, Any) -> Any
        began_cpu_s = probe.real.cpu_time()
        values = [value for frame in frames for _, value in _batch_sizes.variables_of(frame)]
        state = _model_state.ModelState([optimizer] + values)
        self._devices, self.in_training_mode = sorted(state.by_device), state.in_training_mode
        _pace.training_models = [weakref.ref(model) for model in state.training_models[:_MODELS_FOLLOWED]]
        self._measure_at = _due_after(began_cpu_s, _MEASURE_STATE_EVERY_S)
        return state.by_device

    def _differ_from_sent(self, readings):
        # type: (Any) -> bool
        return len(readings) != len(self._sent) or any(
            abs(reading.get(figure, 0) - sent.get(figure, 0)) >= _SMALLEST_CHANGE_BYTES
            for reading, sent in zip(readings, self._sent)
            for figure in _FIGURES
        )

    def before_traceback(self, _):
        # type: (Any) -> None
        """torch's spawn, Hydra and Ray catch an error, print it and exit. Its frames are gone by the exit."""
        error = _failed_allocation.lack_of_memory_in(sys.exc_info()[1])
        if error is not None and _monotonic() >= self._describe_at:
            began_cpu_s = probe.real.cpu_time()
            del probe.spare_memory[:]
            _tensors.guarded(_failed_allocation.describe, error)
            self._describe_at = _due_after(began_cpu_s, _READ_EVERY_S)


follower = _Follower()
_tensors.after_step.add(follower.after_step)
_tensors.before_backward.add(follower.before_backward)
_tensors.further_backward.add(follower.before_further_backward)
probe.load("trainwatch_hooks").before(traceback.TracebackException, "format", follower.before_traceback)
