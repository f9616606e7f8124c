"""Counts the steps of a custom TensorFlow loop that uses a Keras 3 optimizer. The syntax is that of Python 3.6.

Inside tf.function the optimizer runs only while it is traced. So each graph that it is traced into is noted, and the
calls of that graph are counted. Another trace of the same function, as for evaluation, is another graph.
"""

import sys
import weakref

MYPY = False
if MYPY:
    from typing import Any  # noqa: F401

    probe = None  # type: Any

_listener = probe.load("trainwatch_listener").listener
_counter = probe.load("trainwatch_steps").counter
_hooks = probe.load("trainwatch_hooks")
_optimizers_by_graph = weakref.WeakKeyDictionary()  # type: Any
_LOOKED_UP_IN = 2  # An action is called by the lookup, which is called by the function that wants the method.


def count_steps(optimizers):
    # type: (Any) -> None
    """`optimizers` is Keras's module with the class BaseOptimizer."""
    if optimizers.backend.backend() != "tensorflow":
        return
    functions = sys.modules["tensorflow.python.eager.polymorphic_function.concrete_function"]

    def note_update(optimizer):
        # type: (Any) -> None
        # A checkpoint looks up every attribute of an optimizer, which is no step.
        if sys._getframe(_LOOKED_UP_IN).f_code.co_name == "apply":
            _note_step([weakref.ref(optimizer)])

    def note_call(function):
        # type: (Any) -> None
        references = _optimizers_by_graph.get(function._func_graph)
        if references:
            _note_step(references)

    _hooks.before(functions.ConcreteFunction, "_call_flat", note_call)
    _hooks.before(optimizers.BaseOptimizer, "_filter_empty_gradients", note_update)


def _note_step(references):
    # type: (Any) -> None
    """Counts a step of these optimizers, or notes them for the graph that is being traced and those around it."""
    tensorflow = sys.modules["tensorflow"]
    if tensorflow.executing_eagerly():
        _counter.count_ahead(references)
        _listener.listen()
        return
    graph = tensorflow.compat.v1.get_default_graph()
    while getattr(graph, "building_function", False):
        known = _optimizers_by_graph.setdefault(graph, [])
        known += [new for new in references if not any(new() is old() for old in known)]
        graph = getattr(graph, "outer_graph", None)
