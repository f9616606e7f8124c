"""Looks for weights that are not finite, and tells whether their gradients or the optimizer made them so.

The syntax is that of Python 3.6.
"""

import weakref

MYPY = False
if MYPY:
    from typing import Any  # noqa: F401

    probe = None  # type: Any

_tensors = probe.load("trainwatch_tensors")
_graph = _tensors.load("trainwatch_nan_graph")
_reader = _tensors.load("trainwatch_late_reads").reader
_torch, _pace = _tensors.torch, _tensors.pace

_MAX_NAMED = 3
# Each of these sums up the gradients, so it is finite if they all were. A sum of squares may overflow by itself.
_MOMENTS = ("exp_avg", "momentum_buffer", "grad_avg", "square_avg", "sum")
# A weight and its gradient take this long on a GPU: the host's part, and the card's for each byte.
_PAIR_S, _BYTE_S = 3e-6, 2e-12
_SHARE = 0.3
_CHOOSE_EVERY = 500
_TURN = 4  # Optimizers that take turns mostly do so within this many steps.


def _attributes(optimizer):
    # type: (Any) -> Any
    return object.__getattribute__(optimizer, "__dict__")  # vars() would call the job's own __getattribute__.


def _parameters(optimizer):
    # type: (Any) -> Any
    return [parameter for group in _attributes(optimizer).get("param_groups", ()) for parameter in group["params"]]


def _is_bad(parameter):
    # type: (Any) -> bool
    return _graph.bad_value_in(parameter) in ("nan", "inf")  # A mask of -inf may be kept as a parameter.


def spoiled():
    # type: () -> Any
    """Returns each bad parameter with its optimizer, and the number of all. It waits for a GPU.

    An optimizer that has not stepped of late may be that of an earlier trial, and is left out.
    """
    known = probe.load("trainwatch_steps").counter.known_optimizers
    optimizers = [each for key, each in list(known.items()) if _pace.last_steps.get(key, -_TURN) + _TURN > _pace.step]
    held = {id(each): (each, optimizer) for optimizer in optimizers for each in _parameters(optimizer)}
    return [pair for pair in held.values() if _is_bad(pair[0])], len(held)


def spoiled_in_graph(root):
    # type: (Any) -> Any
    """Does the same before any optimizer has stepped."""
    leaves = [node.variable for node in _graph.walk(root, 50000) if type(node).__name__ == "AccumulateGrad"]
    weights = [leaf for leaf in leaves if issubclass(type(leaf), _torch.nn.Parameter)]
    return [(weight, None) for weight in weights if _is_bad(weight)], len(weights)


def describe(bad, count):
    # type: (Any, int) -> Any
    """Returns the fields of NanOrigin for what `spoiled` has found."""
    names = _tensors.load("trainwatch_models").names_of([parameter for parameter, _ in bad[:_MAX_NAMED]])
    parameter, optimizer = bad[0]
    return {
        "weights": names,
        "bad_weights": len(bad),
        "all_weights": count,
        "dtype": str(parameter.dtype).rpartition(".")[2],
        "optimizer": type(optimizer).__name__ if optimizer is not None else "",
    }


def origin_by_state(bad):
    # type: (Any) -> Any
    """Returns "backward", "optimizer" or None, from what the last step has left in the optimizers."""
    verdicts = set()
    for parameter, optimizer in bad:
        state = dict.get(_attributes(optimizer).get("state", {}), parameter) or {}
        moment = next((state[name] for name in _MOMENTS if _tensors.local(state.get(name)) is not None), None)
        if moment is not None:
            verdicts.add("backward" if _graph.bad_value_in(moment) else "optimizer")
        elif type(optimizer) is _torch.optim.SGD and _graph.bad_value_in(parameter) == "nan":
            verdicts.add("backward")  # Subtracting a finite number can overflow, but cannot make a NaN.
    return "backward" if "backward" in verdicts else "optimizer" if verdicts else None


class _LateSample(object):
    """Takes the norms of some weights and their gradients after each step on a GPU: as many as its time allows.

    By the time that a bad loss has been read there, later steps have spoiled the optimizer's state.
    """

    def __init__(self):
        # type: () -> None
        self._chosen = weakref.WeakKeyDictionary()  # type: Any

    def take(self, optimizer, receive):
        # type: (Any, Any) -> None
        """Calls `receive(step, origin, are_finite, is_whole)` later. There is an origin if a weight was NaN."""
        groups, step = _attributes(optimizer).get("param_groups", ()), _pace.step
        chosen_at, positions = self._chosen.get(optimizer, (None, ()))
        # The first choice is made before the length of a step is known.
        if chosen_at is None or step >= min(4 * chosen_at, chosen_at + _CHOOSE_EVERY):
            positions = _choose(groups)
            self._chosen[optimizer] = (step, positions)
        is_whole = len(positions) == sum(len(group["params"]) for group in groups)
        if not positions:
            return
        try:
            parameters = [groups[group]["params"][number] for group, number in positions]
        except IndexError:  # DeepSpeed shows the optimizer one group at a time.
            if probe.is_jobs_exception():
                raise
            return
        weights = [_tensors.local(parameter) for parameter in parameters]
        gradients = [_tensors.local(parameter.grad) for parameter in parameters]
        has_gradient = [gradient is not None for gradient in gradients]
        tensors = weights + [gradient for gradient in gradients if gradient is not None]
        if any(tensor is None or tensor.device != weights[0].device for tensor in tensors):
            return

        def judge(norms):
            # type: (Any) -> None
            of_gradients = iter(norms[len(has_gradient) :])
            pairs = [(norm, next(of_gradients) if has else None) for norm, has in zip(norms, has_gradient)]
            # A norm may overflow to infinity, so only NaN shows a bad weight.
            of_bad = [gradient for weight, gradient in pairs if weight != weight]
            is_backward = any(gradient is not None and _graph.name_of_value(gradient) for gradient in of_bad)
            origin = "backward" if is_backward else "optimizer" if of_bad and None not in of_bad else None
            receive(step, origin, not any(map(_graph.name_of_value, norms[: len(has_gradient)])), is_whole)

        _reader.read(_torch.stack(_torch._foreach_norm(tensors)), judge)


def _choose(groups):
    # type: (Any) -> Any
    """Returns the positions of the weights to take: the small ones first, and last the frozen ones, which may thaw."""
    sizes = []
    for group_number, group in enumerate(groups):
        for number, parameter in enumerate(group["params"]):
            values = _tensors.local(parameter)
            if values is not None and _reader.is_late(values) and values.is_floating_point() and values.numel():
                sizes.append(
                    (not parameter.requires_grad, values.numel() * values.element_size(), group_number, number)
                )
    left_s, positions = _SHARE * _pace.allowance_s, []
    for _, size, group_number, number in sorted(sizes):
        left_s -= _PAIR_S + size * _BYTE_S
        if left_s < 0:
            break
        positions.append((group_number, number))
    return positions


late_sample = _LateSample()
