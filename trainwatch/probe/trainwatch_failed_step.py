"""Says what torch was doing in the frames in which memory ran out. The syntax is that of Python 3.6.

By then every `with torch.no_grad()` has been left, so only the tensors show whether graphs were being built.
"""

from itertools import islice, takewhile

MYPY = False
if MYPY:
    from typing import Any  # noqa: F401

    probe = None  # type: Any

_tensors = probe.load("trainwatch_tensors")
_memory = probe.load("trainwatch_memory")
_batch_sizes = probe.load("trainwatch_batch_sizes")
_model_state = probe.load("trainwatch_model_state")
_objects = probe.load("trainwatch_objects")
_samples = _tensors.load("trainwatch_samples")

_NODES_FOLLOWED = 500  # Some weight is nearly always within a few nodes of a result.
_NAMES_THAT_DIFFERENTIATE = frozenset(("backward", "grad", "requires_grad_"))


def describe(frames):
    # type: (Any) -> Any
    """Returns the fields of a `FailureScene` that need torch. The outermost frame comes first."""
    optimizers = list(probe.load("trainwatch_steps").counter.known_optimizers.values())
    variables = {frame: dict(_batch_sizes.variables_of(frame)) for frame in frames}
    state = _model_state.ModelState(optimizers + [value for own in variables.values() for value in own.values()])
    reader = _objects.Reader()
    in_training_mode = () if _is_on_the_way_to_a_step(frames, variables) else _memory.follower.in_training_mode
    return {
        "steps": _tensors.pace.step,
        "backward_passes": _tensors.pace.passes,
        "has_optimizer": state.has_optimizer,
        "state": state.by_device,
        "larger_batch": _memory.follower.batch_sizes.compare(frames, lambda frame: variables[frame].items()),
        "calls": [_describe_call(frame.f_code, variables[frame], reader, in_training_mode) for frame in frames],
    }


def _is_on_the_way_to_a_step(frames, variables):
    # type: (Any, Any) -> bool
    """Decides whether the function that called the model is one that steps further down, whatever the model's mode."""
    callers = list(takewhile(lambda frame: not _model_state.is_module(variables[frame].get("self")), frames))
    if not callers:
        return False
    code = callers[-1].f_code
    return bool(callers[-1].f_lineno <= _memory.follower.lines_of_step.get((code.co_filename, code.co_name), 0))


def _describe_call(code, variables, reader, in_training_mode):
    # type: (Any, Any, Any, Any) -> Any
    owner, values = variables.get("self"), list(variables.values())
    is_users = _objects.is_users(code.co_filename)
    if is_users:
        values += _objects.dict_of_instance(owner, reader.type_of(owner)).values()
    tensors = (tensor for value in reversed(values) for tensor in reversed(_batch_sizes.tensors_in(value)))
    # Asking a view for its node builds a new one, or raises, if its base has changed in place as weights do.
    bases = (tensor if tensor._base is None else tensor._base for tensor in tensors)
    newest = next(filter(_has_new_graph, bases), None)
    call = {"function": code.co_name, "has_graph": newest is not None}
    if is_users:
        call["differentiates"] = not _NAMES_THAT_DIFFERENTIATE.isdisjoint(code.co_names)
        call["has_input_with_gradient"] = newest is not None and _leads_to_an_input(newest)
    if _model_state.is_module(owner):
        was_training = id(owner) in in_training_mode
        call["has_left_training_mode"] = was_training and not _model_state.is_in_training_mode(owner)
    return call


def _has_new_graph(tensor):
    # type: (Any) -> bool
    """Decides whether the tensor comes from a forward pass that no backward pass has followed.

    An older graph has freed what it held, even if something was computed from it since, as in `total += loss`.
    """
    waiting = [tensor.grad_fn]
    for node in islice(waiting, _NODES_FOLLOWED):  # The list grows meanwhile.
        if type(node) is _tensors.torch._C._functions.AccumulateGrad:
            return True
        is_numbered = hasattr(type(node), "_sequence_nr")
        if node is not None and (not is_numbered or node._sequence_nr() >= _tensors.pace.first_new_node):
            waiting.extend(earlier for earlier, _ in node.next_functions)
    return False


def _leads_to_an_input(tensor):
    # type: (Any) -> bool
    """Decides whether the graph has a leaf that is no parameter, as in an adversarial attack or a saliency map."""
    leaves = _samples.leaves_of(tensor) or {}
    return any(type(leaf) is _tensors.torch.Tensor for leaf in leaves.values())
