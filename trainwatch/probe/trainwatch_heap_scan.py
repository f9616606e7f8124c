"""The heap scan: measures the containers that the job's variables lead to. It is loaded only when the watcher asks.

It runs in the job, between two steps, so it calls none of the job's code: no property, __len__, __hash__ or repr, and
no isinstance(), which asks for __class__. It never uses gc.get_objects(), which hands out half-built objects.
The syntax is that of Python 3.6.
"""

import _thread
import dis
import gc
import sys
import types
from collections import deque
from itertools import islice

MYPY = False
if MYPY:
    from typing import Any  # noqa: F401

    from trainwatch.probe import trainwatch_layout as layout

    probe = None  # type: Any

# The job stands still during a scan. Each of these limits trades what a scan can find against that pause.
MAX_CPU_S = 0.1  # This is CPU time, since a loaded machine should not cut the scan short.
KEEPS_GIL_S = 0.6
MAX_OBJECTS = 20000
MAX_DEPTH = 8
MAX_ROWS = 400
MAX_FILES = 60
MAX_PATH_CHARS = 200
MAX_SUBMODULES = 128  # This is for each torch module, and also limits its parameters and its buffers.
MAX_ATTRIBUTES = 256
MAX_CACHE_ENTRIES = 200000  # The entries of an lru_cache can only be listed all at once.
ENTRIES_FOLLOWED = 32
ENTRIES_SIZED = 6  # A container's size is estimated from this many of its newest entries.
MAX_OBJECTS_SIZED = 400
MAX_DEPTH_SIZED = 4

# A single tensor, array or string gets a row only from this size on, or with a chain this long in its autograd graph.
MIN_BUFFER_BYTES = 1 << 18
MIN_GRAPH_CHAIN = 8

# These are rough sizes of objects without their data. They only have to tell large entries from small ones.
_POINTER_BYTES = 8
_GC_HEADER_BYTES = 16
_LEAF_BYTES = 32
_OPAQUE_BYTES = 100
_ARRAY_BYTES = 112
_INSTANCE_BYTES = 150
_TENSOR_BYTES = 400

# These decide which rows are kept. An entry counts like 1 kB, and one with a graph like 100 kB more.
_ENTRY_WORTH_BYTES = 1000
_GRAPH_WORTH_BYTES = 100000

# The values are Py_TPFLAGS_IMMUTABLETYPE and Py_TPFLAGS_HEAPTYPE in object.h, and CO_OPTIMIZED in code.h.
_IMMUTABLE_TYPE = 1 << 8
_HEAP_TYPE = 1 << 9
_CODE_OF_A_FUNCTION = 1
_REFERENCES_TO_UNSHARED_LOCALS = 3  # The frame has one, our variable has one, and so has the call of getrefcount.
_ROUNDING_S = 1e-7  # Python rounds the switch interval down to microseconds, so this is added to restore it exactly.

_SEQUENCES = (list, tuple, deque, set, frozenset)
_BUFFERS = (bytes, bytearray, str)
_BUILT_IN_BASES = _SEQUENCES + _BUFFERS + (dict,)
_LEAVES = (int, float, complex, type(None), types.ModuleType, types.BuiltinFunctionType, types.MethodType)
_TORCH_MODULE_DICTS = ("_modules", "_parameters", "_buffers")  # Their keys are attribute names, and not data.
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
_flags_of = type.__dict__["__flags__"].__get__
_vars_of_class = type.__dict__["__dict__"].__get__
_module_dict_of = vars(types.ModuleType)["__dict__"].__get__


def scan(frame):
    # type: (Any) -> Any
    """Returns the user's files, a row for each container, and whether the scan was complete.

    No other thread may run meanwhile: ndarray.resize() fails while we refer to the array. A thread that wants the GIL
    asks for it only after the switch interval, so that is made longer than the scan can take.
    """
    has_threads = _thread._count() > 0
    if has_threads and not getattr(sys, "_is_gil_enabled", lambda: True)():
        return [], [], False
    torch = _vars_of_module("torch._C")
    switch_interval_s = sys.getswitchinterval()
    gc_was_enabled = gc.isenabled()
    try:
        sys.setswitchinterval(KEEPS_GIL_S)
        if has_threads:  # A thread that is waiting already still counts the old interval.
            probe.real.sleep(2 * min(switch_interval_s, MAX_CPU_S))
        gc.disable()  # A finalizer is the job's code, and may release the GIL.
        ends_by = probe.real.monotonic() + (KEEPS_GIL_S / 2 if has_threads else float("inf"))
        if "DisableTorchFunction" in torch:
            with torch["DisableTorchFunction"]():
                return _HeapScan(frame).run(ends_by)
        return _HeapScan(frame).run(ends_by)
    finally:
        sys.setswitchinterval(switch_interval_s + _ROUNDING_S)
        if gc_was_enabled:
            gc.enable()


def encode(files, rows, is_complete):
    # type: (Any, Any, bool) -> bytes
    """Returns a scan's result as the text of an answer, without the least important rows if they do not fit."""
    text = ascii((files, rows, is_complete)).encode()
    if len(text) <= layout.SCAN_TEXT_MAX_BYTES:
        return text
    return encode(files if rows else [], rows[: len(rows) // 2], False)


def _vars_of_module(name):
    # type: (Any) -> Any
    """Returns the variables of a module, or an empty dict if it is not loaded."""
    module = sys.modules.get(name) if type(name) is str else None
    return _module_dict_of(module) if issubclass(type(module), types.ModuleType) else {}


def _folders_of_loaded_frameworks():
    # type: () -> Any
    folders = []
    for ending in _FRAMEWORK_FOLDERS:
        file = _vars_of_module(ending.rpartition("/")[2]).get("__file__")
        if type(file) is str and file.endswith(ending + "/__init__.py"):
            folders.append(file[: -len("__init__.py")])
    return tuple(folders)


# This file is loaded at the first scan, and by then the job has imported its frameworks.
_NOT_THE_USERS = (probe.STANDARD_LIBRARY, probe.HERE, "<frozen") + _folders_of_loaded_frameworks()


def _is_users(file):
    # type: (Any) -> bool
    """Decides whether a file is the user's code. It stands in for parse/user_code.py, which a job cannot import."""
    if type(file) is not str or "/site-packages/" in file or "/dist-packages/" in file:
        return False
    return not file.startswith(_NOT_THE_USERS)


def _file_of_class(cls):
    # type: (Any) -> Any
    return _vars_of_module(_vars_of_class(cls).get("__module__")).get("__file__")


def _locals_of(frame):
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
        self.dict_descriptor = None  # type: Any
        self.slots = []  # type: Any
        for ancestor in reversed(_mro_of(cls)):
            self.add_descriptors_of(ancestor)

    def add_descriptors_of(self, cls):
        # type: (Any) -> None
        """Keeps only the descriptors that Python itself made, since any other may run code of the job's."""
        is_written_in_python = _flags_of(cls) & _HEAP_TYPE and not _flags_of(cls) & _IMMUTABLE_TYPE
        for name, member in list(_vars_of_class(cls).items()):
            is_slot = type(member) is types.MemberDescriptorType
            is_pythons_getter = is_written_in_python and type(member) is types.GetSetDescriptorType
            if name == "__dict__" and (is_slot or is_pythons_getter):
                self.dict_descriptor = member
            elif is_slot and "__slots__" in _vars_of_class(cls):
                self.slots.append((name, member))


class _Size(object):
    """Holds the estimated memory that an object keeps alive."""

    __slots__ = ("gpu_bytes", "has_graph", "host_bytes")

    def __init__(self, host_bytes=0, gpu_bytes=0, has_graph=False):
        # type: (float, float, bool) -> None
        self.host_bytes = host_bytes
        self.gpu_bytes = gpu_bytes
        self.has_graph = has_graph

    def add(self, other, times=1):
        # type: (_Size, float) -> None
        self.host_bytes += times * other.host_bytes
        self.gpu_bytes += times * other.gpu_bytes
        self.has_graph |= other.has_graph


class _Row(object):
    """Adds up the objects that share one path, such as all the lists in a dict. It has layout.SCAN_ROW_FIELDS."""

    def __init__(self, path, file, function, identity):
        # type: (str, str, str, int) -> None
        self.path = path[-MAX_PATH_CHARS:]
        self.file = file
        self.function = function
        self.identity = identity
        self.entries = self.max_entries = self.host_bytes = self.gpu_bytes = 0
        self.has_graph = False

    def add(self, weight, entries, size, max_entries=None):
        # type: (float, int, _Size, Any) -> None
        self.entries += int(weight * entries)
        self.max_entries += int(weight * (max_entries or 0))
        self.host_bytes += int(weight * size.host_bytes)
        self.gpu_bytes += int(weight * size.gpu_bytes)
        self.has_graph |= size.has_graph

    def importance(self):
        # type: () -> int
        entry_worth = _ENTRY_WORTH_BYTES + (_GRAPH_WORTH_BYTES if self.has_graph else 0)
        return self.host_bytes + self.gpu_bytes + self.entries * entry_worth

    def as_tuple(self):
        # type: () -> Any
        return tuple(getattr(self, field) for field in layout.SCAN_ROW_FIELDS)


class _HeapScan(object):
    """Visits objects breadth first, from the user's variables on, so that each is named by its shortest path."""

    def __init__(self, frame):
        # type: (Any) -> None
        self.has_read_all_locals = True
        self.type_infos = {}  # type: Any
        self.seen = {}  # type: Any  # It holds each object, so that no id is used twice.
        self.rows = {}  # type: Any
        self.files = []  # type: Any
        self.queue = deque()  # type: Any
        self.tensor_type = _vars_of_module("torch").get("Tensor")
        self.array_type = _vars_of_module("numpy").get("ndarray")
        self.mmap_type = _vars_of_module("mmap").get("mmap")
        self.lru_cache_type = _vars_of_module("functools").get("_lru_cache_wrapper")
        self.add_frames(frame)
        self.add_modules()

    def add_frames(self, frame):
        # type: (Any) -> None
        """Queues the variables on the stack. The user's come first, so that their names are the ones reported."""
        frames = []
        while frame is not None and frame.f_code.co_name != "_bootstrap":  # Below it lie a forked parent's frames.
            frames.append(frame)
            frame = frame.f_back
        frames.reverse()
        users_frames = [frame for frame in frames if _is_users(frame.f_code.co_filename)]
        for frame in users_frames:
            variables = _locals_of(frame)
            if variables is None:
                self.has_read_all_locals = False
            self.add_variables(variables or [], frame.f_code.co_filename, frame.f_code.co_name)
            self.add_variables(list(frame.f_globals.items()), frame.f_code.co_filename, "")
        for frame in frames:
            if frame not in users_frames and not frame.f_code.co_filename.startswith(probe.HERE):
                self.add_variables(_locals_of(frame) or [], "", "")

    def add_modules(self):
        # type: () -> None
        """Queues the globals of the user's modules, and the figures that matplotlib keeps open."""
        for name in list(sys.modules):
            variables = _vars_of_module(name)
            if _is_users(variables.get("__file__")) and len(self.files) < MAX_FILES:
                self.add_variables(list(variables.items()), variables["__file__"], "")
        figures = _vars_of_module("matplotlib._pylab_helpers").get("Gcf")
        if figures is not None:
            self.add_variables([("matplotlib's open figures", _vars_of_class(figures).get("figs"))], "", "")

    def add_variables(self, variables, file, function):
        # type: (Any, str, str) -> None
        if file and file not in self.files:
            self.files.append(file)
        for name, value in _with_ordinary_names(variables):
            path = self.type_of(value).name if name == "self" else name
            self.enqueue(value, path, 0, 1.0, file, function)

    def type_of(self, value):
        # type: (Any) -> Any
        cls = type(value)
        if id(cls) not in self.type_infos:
            self.type_infos[id(cls)] = _TypeInfo(cls)
        return self.type_infos[id(cls)]

    def enqueue(self, value, path, depth, weight, file, function):
        # type: (Any, str, int, float, str, str) -> None
        """Queues an object that is new. In a sample of a long container, it stands for `weight` entries."""
        if id(value) not in self.seen and len(self.seen) < MAX_OBJECTS and not self.type_of(value).is_leaf:
            self.seen[id(value)] = value
            self.queue.append((value, path, depth, weight, file, function))

    def run(self, ends_by):
        # type: (float) -> Any
        cpu_deadline = probe.real.cpu_time() + MAX_CPU_S
        while self.queue and probe.real.cpu_time() < cpu_deadline and probe.real.monotonic() < ends_by:
            try:
                self.visit(*self.queue.popleft())
            except Exception:  # Some objects cannot be measured, such as a tensor with no storage.
                if probe.is_jobs_exception():
                    raise
        rows = sorted(self.rows.values(), key=_Row.importance, reverse=True)[:MAX_ROWS]
        is_complete = self.has_read_all_locals and not self.queue and len(self.seen) < MAX_OBJECTS
        return self.files, [row.as_tuple() for row in rows], is_complete

    def visit(self, value, path, depth, weight, file, function):
        # type: (Any, str, int, float, str, str) -> None
        """Gives the object a row if it is worth one, and queues what it refers to."""
        info = self.type_of(value)
        entries, newest, max_entries = self.contents(value, info)
        if entries >= 2:
            size = self.size_of_entries(value, entries, newest)
            identity = 0 if layout.ANY_ENTRY in path else id(value)
            self.row_for(path, file, function, identity).add(weight, entries, size, max_entries)
        elif not entries and self.is_buffer(info):
            self.measure_buffer(value, path, weight, file, function)
        if depth >= MAX_DEPTH:
            return
        if info.base is dict and path.endswith(_TORCH_MODULE_DICTS):
            module_path = path.rpartition(".")[0]
            for name, member in list(islice(dict.items(value), MAX_SUBMODULES)):
                if type(name) is str:
                    self.enqueue(member, module_path + "." + name, depth, weight, file, function)
        elif info.cls is not self.lru_cache_type:
            # The newest entries of a long container are different at each scan, so the oldest are followed.
            for entry in newest if entries <= ENTRIES_FOLLOWED else _oldest_entries(value, info):
                self.enqueue(entry, path + layout.ANY_ENTRY, depth + 1, weight * entries / len(newest), file, function)
        owners_file = info.file if _is_users(info.file) else ""
        for name, attribute in self.attributes(value, info):
            self.enqueue(attribute, path + "." + name, depth + 1, weight, owners_file or file, "")

    def size_of_entries(self, container, entries, newest):
        # type: (Any, int, Any) -> _Size
        """Estimates the size of all the container's entries from the newest few."""
        counted = {id(container): container}
        sizes = [self.size(entry, counted, 0) for entry in newest[-ENTRIES_SIZED:]]
        sizes = sizes[1:] or sizes or [_Size()]  # The first is left out, since it is charged for all that they share.
        return _Size(
            sum(size.host_bytes for size in sizes) * entries / len(sizes),
            sum(size.gpu_bytes for size in sizes) * entries / len(sizes),
            any(size.has_graph for size in sizes),
        )

    def measure_buffer(self, value, path, weight, file, function):
        # type: (Any, str, float, str, str) -> None
        """Gives a row to a large buffer, or to a tensor with a long graph, whose length then counts as its entries."""
        size = self.size(value, {}, 0)
        chain = _chain_length(value.grad_fn) if size.has_graph else 0
        size.has_graph = chain >= MIN_GRAPH_CHAIN
        if size.has_graph or size.host_bytes + size.gpu_bytes >= MIN_BUFFER_BYTES:
            self.row_for(path, file, function, 0).add(weight, chain if size.has_graph else 0, size)

    def row_for(self, path, file, function, identity):
        # type: (str, str, str, int) -> Any
        key = (path, file, function)
        if key not in self.rows:
            self.rows[key] = _Row(path, file, function, identity)
        return self.rows[key]

    def is_buffer(self, info):
        # type: (Any) -> bool
        return info.base in _BUFFERS or self.is_tensor(info) or self.is_array(info)

    def is_tensor(self, info):
        # type: (Any) -> bool
        return bool(self.tensor_type) and issubclass(info.cls, self.tensor_type)

    def is_array(self, info):
        # type: (Any) -> bool
        return bool(self.array_type) and issubclass(info.cls, self.array_type)

    def is_plain_tensor(self, info):
        # type: (Any) -> bool
        """Decides whether the type is Tensor or Parameter itself. A subclass may run its own code on any call."""
        return info.cls is self.tensor_type or info.cls is _vars_of_module("torch.nn.parameter").get("Parameter")

    def contents(self, value, info):
        # type: (Any, Any) -> Any
        """Returns how many entries the object has, the newest of them, and the most that it may have or None."""
        base = info.base
        if info.cls is self.lru_cache_type:
            return _contents_of_lru_cache(value)
        if base is None or base in _BUFFERS:
            return 0, [], None
        entries = base.__len__(value)
        if base in (list, tuple):
            return entries, list(base.__getitem__(value, slice(-ENTRIES_FOLLOWED, None))), None
        if base is deque:
            return entries, _newest_entries(deque.__reversed__(value)), deque.__dict__["maxlen"].__get__(value)
        if base is dict and sys.version_info >= (3, 8, 1):  # Python 3.8.0 can crash on reversed().
            return entries, _newest_entries(reversed(dict.values(value))), None
        return entries, _oldest_entries(value, info), None

    def attributes(self, value, info):
        # type: (Any, Any) -> Any
        """Returns pairs of name and value. Of classes and functions, only the user's are looked into."""
        if issubclass(info.cls, type):
            attributes = list(_vars_of_class(value).items()) if _is_users(_file_of_class(value)) else []
        elif info.cls is types.FunctionType:
            attributes = _kept_by_function(value) if _is_users(value.__code__.co_filename) else []
        else:
            attributes = _instance_attributes(value, info)
            if self.is_tensor(info) and self.is_plain_tensor(info):
                attributes.append(("_backward_hooks", value._backward_hooks))
        return _with_ordinary_names(attributes)

    def size(self, value, counted, depth):
        # type: (Any, Any, int) -> _Size
        """Estimates what the object keeps alive. What is in `counted`, by id, is not counted again."""
        if id(value) in counted or len(counted) > MAX_OBJECTS_SIZED:
            return _Size(_POINTER_BYTES)
        counted[id(value)] = value
        info = self.type_of(value)
        if self.is_tensor(info):
            return _size_of_tensor(value, counted) if self.is_plain_tensor(info) else _Size(_OPAQUE_BYTES)
        if self.is_array(info):
            return _Size(_ARRAY_BYTES + self.data_bytes_of_array(value, counted, depth))
        if info.cls is self.mmap_type:
            return _Size(_OPAQUE_BYTES if value.closed else len(value))
        if info.base in _BUFFERS:
            return _Size(_GC_HEADER_BYTES + info.base.__sizeof__(value))
        if info.is_leaf or issubclass(info.cls, type) or depth > MAX_DEPTH_SIZED:
            return _Size(_LEAF_BYTES)
        return self.size_with_parts(value, info, counted, depth)

    def data_bytes_of_array(self, array, counted, depth):
        # type: (Any, Any, int) -> Any
        """Counts all of the array that a view keeps alive, and nothing for a mapped file."""
        owner = self.array_type.base.__get__(array)
        if owner is None:
            return self.array_type.nbytes.__get__(array)
        return 0 if type(owner) is self.mmap_type else self.size(owner, counted, depth).host_bytes

    def size_with_parts(self, value, info, counted, depth):
        # type: (Any, Any, Any, int) -> _Size
        entries, newest, _ = self.contents(value, info)
        sample = newest if entries <= ENTRIES_FOLLOWED else newest[-ENTRIES_SIZED:]
        attributes = self.attributes(value, info)
        total = _Size()
        for entry in sample:
            total.add(self.size(entry, counted, depth + 1), times=entries / len(sample))
        for _, attribute in attributes:
            total.add(self.size(attribute, counted, depth + 1))
        total.host_bytes += _GC_HEADER_BYTES + (info.base.__sizeof__(value) if info.base else _INSTANCE_BYTES)
        return total


def _with_ordinary_names(pairs):
    # type: (Any) -> Any
    return [(name, value) for name, value in pairs if type(name) is str and not name.startswith("__")]


def _newest_entries(newest_first):
    # type: (Any) -> Any
    return list(islice(newest_first, ENTRIES_FOLLOWED))[::-1]


def _oldest_entries(container, info):
    # type: (Any, Any) -> Any
    entries = dict.values(container) if info.base is dict else info.base.__iter__(container)
    return list(islice(entries, ENTRIES_FOLLOWED))


def _contents_of_lru_cache(cache):
    # type: (Any) -> Any
    """Returns what _HeapScan.contents does. Only the garbage collector can list what such a cache holds."""
    _, _, max_entries, entries = cache.cache_info()
    referents = gc.get_referents(cache) if entries <= MAX_CACHE_ENTRIES else []
    if max_entries is None:
        results = next((held for held in referents if type(held) is dict and len(held) == entries), {})
        return entries, list(islice(results.values(), ENTRIES_SIZED)), None
    # A bounded cache lists each entry's key, then its result, and in some Pythons then the type of its link.
    keys_and_results = [held for held in referents[: 3 * ENTRIES_SIZED] if type(held) is not type]
    return entries, keys_and_results[1 : 2 * entries : 2], max_entries


def _instance_attributes(value, info):
    # type: (Any, Any) -> Any
    variables = info.dict_descriptor.__get__(value) if info.dict_descriptor else None
    attributes = list(islice(variables.items(), MAX_ATTRIBUTES)) if type(variables) is dict else []
    for name, slot in info.slots:
        try:
            attributes.append((name, slot.__get__(value)))
        except AttributeError:  # The slot is not set.
            continue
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
            continue
    return kept + list((function.__kwdefaults__ or {}).items()) + list(function.__dict__.items())


def _size_of_tensor(tensor, counted):
    # type: (Any, Any) -> _Size
    """Counts the tensor's whole storage, since a view keeps all of it alive."""
    device = tensor.device.type
    storage_bytes = 0
    if device in ("cpu", "cuda") and not tensor.is_sparse:
        is_untyped = hasattr(tensor, "untyped_storage")
        storage = tensor.untyped_storage() if is_untyped else tensor.storage()
        key = -storage._cdata  # It is negative so that it cannot be mistaken for the id of an object.
        if key not in counted:
            counted[key] = storage
            storage_bytes = storage.size() * (1 if is_untyped else storage.element_size())
    has_graph = tensor.grad_fn is not None
    if device == "cuda":
        return _Size(_TENSOR_BYTES, storage_bytes, has_graph)
    return _Size(_TENSOR_BYTES + storage_bytes, 0, has_graph)


def _chain_length(node):
    # type: (Any) -> int
    """Counts how often the last operation was applied to its own result, as in `total = total + loss`."""
    operation = type(node)
    length = 0
    while node is not None and length < layout.MAX_GRAPH_CHAIN:
        length += 1
        parents = [parent for parent, _ in node.next_functions if parent is not None]
        grandparents = [grandparent for parent in parents for grandparent, _ in parent.next_functions[:2]]
        node = next((earlier for earlier in parents + grandparents if type(earlier) is operation), None)
    return length
