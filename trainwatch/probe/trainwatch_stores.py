"""Counts, for the heap scan, what frameworks keep in stores whose memory cannot be measured from Python.

The files in ecosystem/libraries/ say what each count means. A version that keeps its store elsewhere gives no count.
Only dicts and counters in compiled code are read, so no device is touched. The syntax is that of Python 3.6.
"""

import _thread

MYPY = False
if MYPY:
    from typing import Any  # noqa: F401

    from trainwatch.probe import trainwatch_objects as objects

    probe = None  # type: Any
else:
    objects = probe.load("trainwatch_objects")


def _attribute(value, name, reader):
    # type: (Any, str, objects.Reader) -> Any
    return dict(reader.attributes(value, reader.type_of(value))).get(name)


def _length(container):
    # type: (Any) -> int
    base = next((base for base in objects.GROWING_BASES if issubclass(type(container), base)), None)  # type: Any
    return base.__len__(container) if base else 0


def compiled_versions(function, info, reader):
    # type: (Any, Any, objects.Reader) -> int
    """Returns how many compiled versions a function from jax.jit or tf.function keeps, and 0 for any other object."""
    if info.name == "PjitFunction" and info.module.startswith("jaxlib."):
        return int(info.cls._cache_size(function))
    if info.name == "Function" and info.module.startswith("tensorflow."):
        return _length(_attribute(_attribute(function, "_function_cache", reader), "_primary", reader))
    return 0


def _open_figures(figures, reader):
    # type: (Any, objects.Reader) -> int
    return _length(objects.vars_of_class(figures).get("figs"))


def _jax_compilations(cache, reader):
    # type: (Any, objects.Reader) -> int
    return int(cache.cache_info().currsize) if reader.type_of(cache).name == "WeakrefLRUCache" else 0


def _torch_compilations(tracker, reader):
    # type: (Any, objects.Reader) -> int
    return _length(_attribute(tracker, "seen", reader))


def _keras_models(state, reader):
    # type: (Any, objects.Reader) -> int
    """Keras numbers the models that it names, and clear_session() starts that afresh."""
    numbers = vars(state).get("object_name_uids") if type(state) is _thread._local else None
    if not _length(numbers):
        return 0
    return int(max(dict.get(numbers, name, 0) for name in ("functional", "sequential")))  # type: ignore[arg-type]


# Each row is a module, its variable, and the function that counts what the variable holds.
_STORES = (
    ("matplotlib._pylab_helpers", "Gcf", _open_figures),
    ("jax._src.interpreters.pxla", "_cached_compilation", _jax_compilations),
    ("torch._dynamo.convert_frame", "output_codes", _torch_compilations),
    ("keras.src.backend.common.global_state", "GLOBAL_STATE_TRACKER", _keras_models),
)


def counts(reader):
    # type: (objects.Reader) -> Any
    """Returns the name and the number of entries of each store whose library is loaded."""
    found = []
    for module, name, count in _STORES:
        store = objects.vars_of_module(module).get(name)
        try:
            if store is not None:
                found.append((module + "." + name, count(store, reader)))
        except (AttributeError, TypeError):  # This version of the library has something else under that name.
            if probe.is_jobs_exception():
                raise
    return found
