"""Checks the result of every operation of TensorFlow, for `--trace-nan`. The syntax is that of Python 3.6.

Only an operation that runs eagerly has a value to look at, which trainwatch_trace_tf_functions.py sees to. The loss is
whatever a GradientTape differentiates, as it is in Keras's fit().
"""

import _thread
import collections
import re
import sys

MYPY = False
if MYPY:
    from typing import Any  # noqa: F401

    probe = None  # type: Any

_origins = probe.load("trainwatch_trace_origins")
_hooks = probe.load("trainwatch_hooks")
_ops = sys.modules["tensorflow.python.framework.ops"]  # type: Any
_context = sys.modules["tensorflow.python.eager.context"]  # type: Any
judge, places = _origins.judge, _origins.places

_MAX_FAILURES = 20
_MAX_KEPT = 200000  # This bounds the lines and the marks. A step seldom has more tensors.
_OTHER_NAMES = {"real_div": "div", "add_v2": "add", "select_v2": "where"}
_lines = collections.OrderedDict()  # type: Any  # This has the line of an operation by its type and each tensor's id.
_marks = collections.OrderedDict()  # type: Any  # This has origins by the id of a tensor, or of a variable's handle.
_thread_state = _thread._local()
_failures = []  # type: Any


def _check(step, *arguments):
    # type: (Any, *Any) -> None
    if len(_failures) < _MAX_FAILURES:
        try:
            step(*arguments)
        except Exception:
            if probe.is_jobs_exception():
                raise
            _origins.report_failure()
            _failures.append(step)


def _remember(table, key, value):
    # type: (Any, Any, Any) -> None
    table[key] = value
    table.move_to_end(key)
    if len(table) > _MAX_KEPT:
        table.popitem(last=False)


def _tensors_in(values):
    # type: (Any) -> Any
    found = []
    for value in values or ():
        if type(value) in (list, tuple):
            found += _tensors_in(value)
        elif type(value) is _ops.EagerTensor:
            found.append(value)
        elif type(getattr(value, "__dict__", {}).get("_handle")) is _ops.EagerTensor:
            found.append(value._handle)  # TensorFlow reads a variable that is given to an operation by itself.
    return found


def _kinds_in(tensor):
    # type: (Any) -> Any
    dtype = tensor.dtype
    return _origins.kinds_in_array(tensor._numpy()) if dtype.is_floating or dtype.is_complex else ()


def _held_by(tensor):
    # type: (Any) -> Any
    """Returns a tensor's kinds and origins. One that no operation was seen to make has come from the host."""
    origins = _marks.get(tensor._id, ())
    if tensor.dtype.name == "resource":
        return tuple(origin.value for origin in origins), origins
    kinds = _kinds_in(tensor)
    if kinds and not origins:
        rank = _origins.rank_of_found(kinds) if tensor.ndim else _origins.WRITTEN
        origins = (_origins.Origin("data", kinds, "", places.users_line(), rank, is_exact=False),)
        _remember(_marks, tensor._id, origins)
    return kinds, origins


def _bare_name(op_type):
    # type: (str) -> str
    name = re.sub(r"(?<=[a-z0-9])(?=[A-Z])", "_", op_type).lower().strip("_")
    return _OTHER_NAMES.get(name, name)


def _gradient_frame():
    # type: () -> Any
    return next((frame for frame in places.frames() if frame.f_code.co_name == "_gradient_function"), None)


def _origins_of(op_type, result, kinds, values):
    # type: (str, Any, Any, Any) -> Any
    inputs, numpy = _tensors_in(values), sys.modules["numpy"]
    if op_type == "SelectV2" and len(inputs) == 3:  # Only a branch that was taken counts.
        is_bad, condition = ~numpy.isfinite(result._numpy()), inputs[0]._numpy()
        inputs = [tensor for tensor, side in zip(inputs[1:], (condition, ~condition)) if (is_bad & side).any()]
    gradient = _gradient_frame()

    def make_origin():
        # type: () -> Any
        fields = {"dtype": result.dtype.name}  # type: Any
        if gradient is not None:
            forward = gradient.f_locals
            saved = _tensors_in((forward["outputs"], forward["inputs"]))
            place = next(filter(None, (_lines.get((forward["op_name"], tensor._id)) for tensor in saved)), None)
            return _origins.Origin("backward", kinds, _bare_name(forward["op_name"]), place, **fields)
        if op_type in ("IteratorGetNext", "OptionalGetValue", "_EagerConst"):
            rank = _origins.rank_of_found(kinds) if result.ndim else _origins.WRITTEN
            return _origins.Origin("data", kinds, "", places.users_line(), rank, is_exact=False, **fields)
        if op_type in ("ReadVariableOp", "ResourceGather") or op_type.endswith("PartitionedCall"):
            return _origins.Origin(None, kinds, "", None, _origins.rank_of_found(kinds), is_exact=False)
        is_written = any(type(value) is float and value - value != 0 for value in values)
        phase = _origins.phase_of(frame.f_code.co_filename for frame in places.frames())
        rank = _origins.WRITTEN if is_written else _origins.COMPUTED
        return _origins.Origin(phase, kinds, _bare_name(op_type), places.users_line(), rank, **fields)

    held = [] if op_type == "_EagerConst" else [pair for pair in map(_held_by, inputs) if pair[0]]
    return _origins.passed_on(kinds, held, make_origin, gradient is not None)


def _note_assignment(op_type, inputs):
    # type: (str, Any) -> None
    handle = inputs[0]._id
    origins = [origin for tensor in inputs[1:] for origin in _held_by(tensor)[1]]
    if op_type != "AssignVariableOp":
        origins += _marks.get(handle, ())
    if origins:
        _remember(_marks, handle, judge.ranked(origins))
    else:
        _marks.pop(handle, None)


def is_recording():
    # type: () -> bool
    return bool(sys.modules["tensorflow.python.eager.backprop"]._must_record_gradient())


def _look(op_type, values, results):
    # type: (str, Any, Any) -> None
    inputs, results = _tensors_in(values), _tensors_in(results)
    if not results and inputs and op_type.startswith(("Assign", "ResourceApply", "ResourceScatter", "ResourceSparse")):
        _note_assignment(op_type, inputs)
    if results and is_recording():
        place = places.users_line()
        for tensor in inputs + results:
            _remember(_lines, (op_type, tensor._id), place)
    for result in results:
        kinds = _kinds_in(result)
        if kinds:
            _remember(_marks, result._id, _origins_of(op_type, result, kinds, values))


def _after_operation(op_type, inputs, attributes, outputs, op_name=None, graph=None):
    # type: (Any, Any, Any, Any, Any, Any) -> None
    if graph is None:
        _check(_look, op_type if isinstance(op_type, str) else op_type.decode(), inputs, outputs)


def follow_this_thread(*_):
    # type: (*Any) -> None
    """TensorFlow keeps the callbacks of each thread apart."""
    if not hasattr(_thread_state, "is_followed") and _context.executing_eagerly():
        _thread_state.is_followed = True
        _check(sys.modules["tensorflow.python.framework.op_callbacks"].add_op_callback, _after_operation)


def _note_loss(targets):
    # type: (Any) -> None
    losses = _tensors_in(targets)
    if losses:
        _origins.note_step([origin for loss in losses for origin in _held_by(loss)[1]])


def start(backprop):
    # type: (Any) -> None
    """`backprop` is the module of GradientTape."""
    _hooks.before(backprop.GradientTape, "_push_tape", follow_this_thread)

    def note_targets(flat, _):
        # type: (Any, Any) -> None
        caller = sys._getframe(2)
        if caller.f_code.co_name == "gradient" and "flat_sources" not in caller.f_locals:
            _check(_note_loss, flat)

    # gradient() passes its targets to this before it runs the tape, so no stack shows the probe meanwhile.
    _hooks.after(backprop.composite_tensor_gradient, "get_flat_tensors_for_gradients", note_targets)
