"""Finds the tensors that a variable holds, and reads their shapes, dtypes and devices.

It never reads a value, and so never touches a device. Like trainwatch_objects.py, it calls none of the job's code: only
the types of the libraries themselves are asked, and no subclass. The syntax is that of Python 3.6.
"""

from collections import UserDict
from itertools import islice

MYPY = False
if MYPY:
    from typing import Any  # noqa: F401

    from trainwatch.probe import trainwatch_objects as objects

    probe = None  # type: Any
else:
    objects = probe.load("trainwatch_objects")

# A batch has a few entries, and they are not deeply nested. These limits keep a whole dataset from being listed.
_ENTRIES_LISTED = 4
_DEPTH_LISTED = 2
_LONGEST_KEY_CHARS = 40
_TABLES_OF_A_TORCH_MODULE = ("_parameters", "_buffers", "_modules")

_module_name_of = type.__dict__["__module__"].__get__


class Finder(object):
    """Follows attributes and subscripts as Python would, but only through what objects have stored."""

    def __init__(self):
        # type: () -> None
        self.reader = objects.Reader()

    def attribute(self, value, name):
        # type: (Any, str) -> Any
        info = self.reader.type_of(value)
        if info.is_leaf or self.reader.is_buffer(info):
            return None
        attributes = dict(self.reader.attributes(value, info))
        for table in _TABLES_OF_A_TORCH_MODULE:
            if name not in attributes and table in attributes:
                attributes.update(self.entries(attributes[table]))
        return attributes.get(name)

    def entries(self, value):
        # type: (Any) -> Any
        """Returns the first keys and entries of a mapping or a sequence. A tokenizer's batch is a UserDict."""
        info = self.reader.type_of(value)
        if type.__subclasscheck__(UserDict, info.cls):  # issubclass() would ask the hooks of the job's own classes.
            value = self.attribute(value, "data")
            info = self.reader.type_of(value)
        if info.base is dict:
            pairs = islice(dict.items(value), objects.MAX_ATTRIBUTES)
            return [(key, entry) for key, entry in pairs if type(key) is str or type(key) is int]
        if info.base is list or info.base is tuple:
            return list(enumerate(objects.oldest_entries(value, info)))
        return []

    def follow(self, variables, operand):
        # type: (Any, Any) -> Any
        """Returns an operand's text and its value. The text ends at a tensor, so `x.view` gives `x`."""
        text, value = operand.variable, variables.get(operand.variable)
        for is_subscript, key in operand.accesses:
            if self.describe(value):
                break
            if is_subscript:
                is_plain = type(key) is str or type(key) is int
                text, value = _subscript(text, key), dict(self.entries(value)).get(key) if is_plain else None
            else:
                text, value = text + "." + key, self.attribute(value, key)
        return text, value

    def tensors_in(self, text, value, depth=0):
        # type: (str, Any, int) -> Any
        """Describes the value if it is a tensor, or else the first tensors that it holds."""
        description = self.describe(value)
        if description:
            return [dict(description, name=text)]
        found = []  # type: Any
        for key, entry in self.entries(value)[: objects.ENTRIES_FOLLOWED] if depth < _DEPTH_LISTED else []:
            if len(found) < _ENTRIES_LISTED:
                found += self.tensors_in(_subscript(text, key), entry, depth + 1)
        return found[:_ENTRIES_LISTED]

    def describe(self, value):
        # type: (Any) -> Any
        """Returns the shape, dtype and device of a tensor, and None for anything else."""
        info = self.reader.type_of(value)
        try:
            if self.reader.is_plain_tensor(info):
                return _of_torch(value)
            if self.reader.is_array(info):
                array = self.reader.array_type
                return _description(array.shape.__get__(value), array.dtype.__get__(value).name)
            for library, module, base, describe in _OTHER_TENSORS:
                if _library_of(info.cls) in library and is_a(value, module, base):
                    return describe(value)
        except Exception:  # A nested tensor has no shape, and that of a symbolic one may be unknown.
            if probe.is_jobs_exception():
                raise
        return None


def is_a(value, module, name):
    # type: (Any, str, str) -> bool
    """Decides whether the value is an instance of a library's class, without asking any metaclass."""
    cls = objects.vars_of_module(module).get(name)
    return issubclass(type(cls), type) and type.__subclasscheck__(cls, type(value))


def _library_of(cls):
    # type: (Any) -> str
    module = _module_name_of(cls)
    return module.partition(".")[0] if type(module) is str else ""


def _subscript(text, key):
    # type: (str, Any) -> str
    # A key that is no plain name may be data, such as a file's path.
    is_shown = type(key) is int or (type(key) is str and key.isidentifier() and len(key) <= _LONGEST_KEY_CHARS)
    return "%s[%s]" % (text, repr(key) if is_shown else "...")


def _description(shape, dtype="", device=""):
    # type: (Any, str, str) -> Any
    return {"shape": [size if type(size) is int else None for size in shape], "dtype": dtype, "device": device}


def _of_torch(tensor):
    # type: (Any) -> Any
    # A TorchFunctionMode that the job has left on would be called for each of these reads.
    with objects.vars_of_module("torch._C")["DisableTorchFunction"]():
        return _description(tensor.shape, str(tensor.dtype).rpartition(".")[2], str(tensor.device))


def _of_jax_array(array):
    # type: (Any) -> Any
    first, *others = array.sharding.device_set
    device = "%d devices" % (1 + len(others)) if others else "%s:%d" % (first.platform, first.id)
    return _description(array.aval.shape, array.aval.dtype.name, device)


def _of_jax_tracer(tracer):
    # type: (Any) -> Any
    return _description(tracer.aval.shape, tracer.aval.dtype.name)


def _of_tensorflow(tensor):
    # type: (Any) -> Any
    return _description(tensor.shape.as_list(), tensor.dtype.name, tensor.device.rpartition("device:")[2])


def _of_series(series):
    # type: (Any) -> Any
    is_known = _library_of(type(series.dtype)) in ("numpy", "pandas")
    return _description(series.shape, series.dtype.name if is_known else "")


def _of_data_frame(frame):
    # type: (Any) -> Any
    return _description(frame.shape, "DataFrame")


# Each row has the packages that may define the type, the module and name of its base, and how to read it.
_OTHER_TENSORS = (
    (("jax", "jaxlib"), "jax._src.array", "ArrayImpl", _of_jax_array),
    (("jax",), "jax._src.core", "Tracer", _of_jax_tracer),
    (("tensorflow",), "tensorflow", "Tensor", _of_tensorflow),
    (("tensorflow",), "tensorflow", "Variable", _of_tensorflow),
    (("pandas",), "pandas", "Series", _of_series),
    (("pandas",), "pandas", "DataFrame", _of_data_frame),
)
