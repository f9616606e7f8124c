"""Reads the job's frames, modules and objects for the heap scan.

It calls none of the job's code: no property, __len__, __hash__ or repr, and no isinstance(), which asks for __class__.
The syntax is that of Python 3.6.
"""

import dis
import gc
import sys
import types
from collections import deque
from itertools import islice

MYPY = False
if MYPY:
    from typing import Any  # noqa: F401

    probe = None  # type: Any

# The job stands still during a scan. Each of these limits trades what a scan can find against that pause.
MAX_ATTRIBUTES = 256
MAX_CACHE_ENTRIES = 200000  # The entries of an lru_cache can only be listed all at once.
ENTRIES_FOLLOWED = 32
ENTRIES_SIZED = 6  # A container's size is estimated from this many of its newest entries.

# The values are Py_TPFLAGS_IMMUTABLETYPE and Py_TPFLAGS_HEAPTYPE in object.h, and CO_OPTIMIZED in code.h.
_IMMUTABLE_TYPE = 1 << 8
_HEAP_TYPE = 1 << 9
_CODE_OF_A_FUNCTION = 1
_REFERENCES_TO_UNSHARED_LOCALS = 3  # The frame has one, our variable has one, and so has the call of getrefcount.

_SEQUENCES = (list, tuple, deque, set, frozenset)
BUFFERS = (bytes, bytearray, str)
GROWING_BASES = (list, dict, deque, set)
_BUILT_IN_BASES = _SEQUENCES + BUFFERS + (dict,)
_LEAVES = (int, float, complex, type(None), types.ModuleType, types.BuiltinFunctionType, types.MethodType)
# A framework may be installed from its source tree, and its folder then ends like this. parse/user_code.py knows the
# same ones. "/src" tells some of them from a package of the user's with the same name.
_FRAMEWORK_FOLDERS = (
    "/torch",
    "/tensorflow",
    "/jax",
    "/keras",
    "/deepspeed",
    "/pytorch_lightning",
    "/src/lightning",
    "/src/transformers",
    "/src/accelerate",
    "/src/diffusers",
    "/src/datasets",
)

# These read a class or a module directly, so that no metaclass or __getattr__ of the job's runs.
_mro_of = type.__dict__["__mro__"].__get__
_name_of = type.__dict__["__name__"].__get__
_module_of = type.__dict__["__module__"].__get__
_flags_of = type.__dict__["__flags__"].__get__
vars_of_class = type.__dict__["__dict__"].__get__
_module_dict_of = vars(types.ModuleType)["__dict__"].__get__


def vars_of_module(name):
    # type: (Any) -> Any
    """Returns the variables of a module, or an empty dict if it is not loaded."""
    module = sys.modules.get(name) if type(name) is str else None
    return _module_dict_of(module) if issubclass(type(module), types.ModuleType) else {}


def _folders_of_loaded_frameworks():
    # type: () -> Any
    folders = []
    for ending in _FRAMEWORK_FOLDERS:
        file = vars_of_module(ending.rpartition("/")[2]).get("__file__")
        if type(file) is str and file.endswith(ending + "/__init__.py"):
            folders.append(file[: -len("__init__.py")])
    return tuple(folders)


# This file is loaded at the first scan, and by then the job has imported its frameworks.
_NOT_THE_USERS = (probe.STANDARD_LIBRARY, probe.HERE, "<frozen") + _folders_of_loaded_frameworks()


def is_users(file):
    # type: (Any) -> bool
    """Decides whether a file is the user's code. It stands in for parse/user_code.py, which a job cannot import."""
    if type(file) is not str or "/site-packages/" in file or "/dist-packages/" in file:
        return False
    return not file.startswith(_NOT_THE_USERS)


def module_of_class(cls):
    # type: (Any) -> str
    if not _flags_of(cls) & _HEAP_TYPE:
        return str(_module_of(cls))
    module = vars_of_class(cls).get("__module__")
    return module if type(module) is str else ""


def _file_of_class(cls):
    # type: (Any) -> Any
    return vars_of_module(vars_of_class(cls).get("__module__")).get("__file__")


def is_written_in_python(cls):
    # type: (Any) -> bool
    return bool(_flags_of(cls) & _HEAP_TYPE and not _flags_of(cls) & _IMMUTABLE_TYPE)


def locals_of(frame):
    # type: (Any) -> Any
    """Returns a function's local variables as pairs, or None if the job could notice that they were read.

    Before Python 3.13 reading them refreshes a dict that the frame keeps, which would keep deleted tensors alive.
    """
    if not frame.f_code.co_flags & _CODE_OF_A_FUNCTION:
        return []
    if sys.version_info >= (3, 13):
        return list(frame.f_locals.items())
    if sys.gettrace() or sys.getprofile() or _may_hold_its_locals(frame.f_code):
        return None
    snapshot = frame.f_locals
    variables = list(snapshot.items())
    if sys.getrefcount(snapshot) <= _REFERENCES_TO_UNSHARED_LOCALS:
        snapshot.clear()
    return variables


def _may_hold_its_locals(code):
    # type: (Any) -> bool
    """Decides whether the code may refer to its dict of locals, as after `config = locals()` or a bare vars()."""
    if not {"locals", "vars", "exec"} & set(code.co_names):
        return False
    instructions = list(dis.get_instructions(code))
    return any(
        load.argval in ("locals", "exec") or (load.argval == "vars" and "CALL" in following.opname)
        for load, following in zip(instructions, instructions[1:])
        if load.opname == "LOAD_GLOBAL"
    )


class _TypeInfo(object):
    """Holds what can be known of a type without asking its instances."""

    def __init__(self, cls):
        # type: (Any) -> None
        self.cls = cls
        self.name = _name_of(cls)
        self.base = next((base for base in _BUILT_IN_BASES if issubclass(cls, base)), None)  # type: Any
        self.is_leaf = issubclass(cls, _LEAVES)
        self.file = _file_of_class(cls)
        self.module = module_of_class(cls)
        self.is_users = is_users(self.file)
        is_of_a_library = not self.is_users and self.module not in ("builtins", "__main__")
        self.name_in_library = self.module + "." + self.name if is_of_a_library else ""
        self.dict_descriptor = None  # type: Any
        self.slots = []  # type: Any
        for ancestor in reversed(_mro_of(cls)):
            self.add_descriptors_of(ancestor)

    def add_descriptors_of(self, cls):
        # type: (Any) -> None
        """Keeps only the descriptors that Python itself made, since any other may run code of the job's."""
        is_in_python = is_written_in_python(cls)
        for name, member in list(vars_of_class(cls).items()):
            is_slot = type(member) is types.MemberDescriptorType
            is_pythons_getter = is_in_python and type(member) is types.GetSetDescriptorType
            if name == "__dict__" and (is_slot or is_pythons_getter):
                self.dict_descriptor = member
            elif is_slot and "__slots__" in vars_of_class(cls):
                self.slots.append((name, member))


class Reader(object):
    """Tells what an object is and what it refers to. It lasts for one scan, since it keeps the types that it meets."""

    def __init__(self):
        # type: () -> None
        self.type_infos = {}  # type: Any
        self.tensor_type = vars_of_module("torch").get("Tensor")
        self.array_type = vars_of_module("numpy").get("ndarray")
        self.mmap_type = vars_of_module("mmap").get("mmap")
        self.lru_cache_type = vars_of_module("functools").get("_lru_cache_wrapper")

    def type_of(self, value):
        # type: (Any) -> Any
        cls = type(value)
        if id(cls) not in self.type_infos:
            self.type_infos[id(cls)] = _TypeInfo(cls)
        return self.type_infos[id(cls)]

    def is_buffer(self, info):
        # type: (Any) -> bool
        return info.base in BUFFERS or self.is_tensor(info) or self.is_array(info)

    def is_tensor(self, info):
        # type: (Any) -> bool
        return bool(self.tensor_type) and issubclass(info.cls, self.tensor_type)

    def is_array(self, info):
        # type: (Any) -> bool
        return bool(self.array_type) and issubclass(info.cls, self.array_type)

    def is_plain_tensor(self, info):
        # type: (Any) -> bool
        """Decides whether the type is Tensor or Parameter itself. A subclass may run its own code on any call."""
        return info.cls is self.tensor_type or info.cls is vars_of_module("torch.nn.parameter").get("Parameter")

    def contents(self, value, info):
        # type: (Any, Any) -> Any
        """Returns how many entries the object has, the newest of them, and the most that it may have or None."""
        base = info.base
        if info.cls is self.lru_cache_type:
            return _contents_of_lru_cache(value)
        if base is None or base in BUFFERS:
            return 0, [], None
        entries = base.__len__(value)
        if base in (list, tuple):
            return entries, list(base.__getitem__(value, slice(-ENTRIES_FOLLOWED, None))), None
        if base is deque:
            return entries, _newest_entries(deque.__reversed__(value)), deque.__dict__["maxlen"].__get__(value)
        if base is dict and sys.version_info >= (3, 8, 1):  # Python 3.8.0 can crash on reversed().
            return entries, _newest_entries(reversed(dict.values(value))), None
        return entries, oldest_entries(value, info), None

    def attributes(self, value, info):
        # type: (Any, Any) -> Any
        """Returns pairs of name and value. Of classes and functions, only the user's are looked into."""
        if issubclass(info.cls, type):
            attributes = list(vars_of_class(value).items()) if is_users(_file_of_class(value)) else []
        elif info.cls is types.FunctionType:
            attributes = _kept_by_function(value) if is_users(value.__code__.co_filename) else []
        else:
            attributes = _instance_attributes(value, info)
            if self.is_tensor(info) and self.is_plain_tensor(info):
                attributes.append(("_backward_hooks", value._backward_hooks))
        return with_ordinary_names(attributes)


def with_ordinary_names(pairs):
    # type: (Any) -> Any
    return [(name, value) for name, value in pairs if type(name) is str and not name.startswith("__")]


def _newest_entries(newest_first):
    # type: (Any) -> Any
    return list(islice(newest_first, ENTRIES_FOLLOWED))[::-1]


def oldest_entries(container, info):
    # type: (Any, Any) -> Any
    entries = dict.values(container) if info.base is dict else info.base.__iter__(container)
    return list(islice(entries, ENTRIES_FOLLOWED))


def _contents_of_lru_cache(cache):
    # type: (Any) -> Any
    """Returns what Reader.contents does. Only the garbage collector can list what such a cache holds."""
    _, _, max_entries, entries = cache.cache_info()
    referents = gc.get_referents(cache) if entries <= MAX_CACHE_ENTRIES else []
    if max_entries is None:
        results = next((held for held in referents if type(held) is dict and len(held) == entries), {})
        return entries, list(islice(results.values(), ENTRIES_SIZED)), None
    # A bounded cache lists each entry's key, then its result, and in some Pythons then the type of its link.
    keys_and_results = [held for held in referents[: 3 * ENTRIES_SIZED] if type(held) is not type]
    return entries, keys_and_results[1 : 2 * entries : 2], max_entries


def dict_of_instance(value, info):
    # type: (Any, Any) -> Any
    variables = info.dict_descriptor.__get__(value) if info.dict_descriptor else None
    return variables if type(variables) is dict else {}


def _instance_attributes(value, info):
    # type: (Any, Any) -> Any
    attributes = list(islice(dict_of_instance(value, info).items(), MAX_ATTRIBUTES))
    for name, slot in info.slots:
        try:
            attributes.append((name, slot.__get__(value)))
        except AttributeError:  # The slot is not set.
            if probe.is_jobs_exception():
                raise
    return attributes


def _kept_by_function(function):
    # type: (Any) -> Any
    """Returns the function's defaults, closure and attributes, as pairs of name and value."""
    code = function.__code__
    defaults = function.__defaults__ or ()
    kept = list(zip(code.co_varnames[code.co_argcount - len(defaults) :], defaults))
    for name, cell in zip(code.co_freevars, function.__closure__ or ()):
        try:
            kept.append((name, cell.cell_contents))
        except ValueError:  # The cell is empty.
            if probe.is_jobs_exception():
                raise
    return kept + list((function.__kwdefaults__ or {}).items()) + list(function.__dict__.items())
