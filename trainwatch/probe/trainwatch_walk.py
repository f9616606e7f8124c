"""Measures the containers that the job's variables lead to. The probe loads this only when the watcher asks.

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

    probe = None  # type: Any

MAX_OBJECTS = 20000
MAX_SECONDS = 0.1  # of CPU time, since a busy machine should not cut the walk short
KEEPS_GIL_S = 0.6
MAX_DEPTH = 8
MAX_ROWS = 400
MAX_FILES = 60
ITEMS_FOLLOWED = 32
ITEMS_SIZED = 6
MAX_CHAIN = 3000
MAX_CACHE_ENTRIES = 200000  # listing them takes time
BIG_BYTES = 1 << 18

_SEQUENCES = (list, tuple, deque, set, frozenset)
_BUFFERS = (bytes, bytearray, str)
_LEAVES = (int, float, complex, type(None), types.ModuleType, types.BuiltinFunctionType, types.MethodType)
_OF_MODULES = ("_modules", "_parameters", "_buffers")  # their keys are attribute names, and no data
_NOT_THE_USERS = (probe.STANDARD_LIBRARY, probe.HERE, "<frozen")
_MRO, _NAME, _FLAGS, _VARS = (type.__dict__[each].__get__ for each in ("__mro__", "__name__", "__flags__", "__dict__"))
_MODULE_VARS = vars(types.ModuleType)["__dict__"].__get__
_IMMUTABLE_TYPE, _HEAP_TYPE, _OPTIMIZED = 1 << 8, 1 << 9, 1


def walk(frame):
    # type: (Any) -> Any
    """Returns the user's files, a row for each container, and whether that is all. sensors/variables.py reads it.

    No other thread may run meanwhile: ndarray.resize() fails while we refer to the array. A thread that wants the GIL
    asks for it only after the switch interval, so that is made longer than the walk can take.
    """
    has_threads = _thread._count() > 0
    if has_threads and not getattr(sys, "_is_gil_enabled", lambda: True)():
        return [], [], False
    torch, interval, collects = _vars_of_module("torch._C"), sys.getswitchinterval(), gc.isenabled()
    try:
        sys.setswitchinterval(KEEPS_GIL_S)
        if has_threads:
            probe.real.sleep(2 * min(interval, MAX_SECONDS))  # one that waits already still counts the old interval
        gc.disable()  # a finalizer is the job's code, and may let go of the GIL
        ends_by = probe.real.monotonic() + (KEEPS_GIL_S / 2 if has_threads else float("inf"))
        if "DisableTorchFunction" in torch:
            with torch["DisableTorchFunction"]():
                return _Walk(frame).result(ends_by)
        return _Walk(frame).result(ends_by)
    finally:
        sys.setswitchinterval(interval + 1e-7)  # it is rounded down to microseconds
        if collects:
            gc.enable()


def _is_users(file):
    # type: (Any) -> bool
    return type(file) is str and not ("-packages/" in file or file.startswith(_NOT_THE_USERS))


def _vars_of_module(name):
    # type: (Any) -> Any
    module = sys.modules.get(name) if type(name) is str else None
    return _MODULE_VARS(module) if issubclass(type(module), types.ModuleType) else {}


def _locals_of(frame):
    # type: (Any) -> Any
    """Before Python 3.13 this refreshes a dict that the frame keeps, which would keep deleted tensors alive.

    None where that could be noticed.
    """
    if not frame.f_code.co_flags & _OPTIMIZED:
        return []
    if sys.version_info >= (3, 13):
        return list(frame.f_locals.items())
    if sys.gettrace() or sys.getprofile() or _may_hold_its_locals(frame.f_code):
        return None
    snapshot = frame.f_locals
    found = list(snapshot.items())
    if sys.getrefcount(snapshot) <= 3:  # the frame's, ours and the call's
        snapshot.clear()
    return found


def _may_hold_its_locals(code):
    # type: (Any) -> bool
    """As after `config = locals()`, or vars() with no argument."""
    if not {"locals", "vars", "exec"} & set(code.co_names):
        return False
    steps = list(dis.get_instructions(code))
    return any(
        load.argval in ("locals", "exec") or (load.argval == "vars" and "CALL" in after.opname)
        for load, after in zip(steps, steps[1:])
        if load.opname == "LOAD_GLOBAL"
    )


class _Kind(object):
    """What is known of a type, without asking its instances."""

    def __init__(self, cls):
        # type: (Any) -> None
        self.cls, self.name = cls, _NAME(cls)
        self.base = next((each for each in _SEQUENCES + _BUFFERS + (dict,) if issubclass(cls, each)), None)  # type: Any
        self.is_leaf = issubclass(cls, _LEAVES)
        self.file = _vars_of_module(_VARS(cls).get("__module__")).get("__file__")
        self.dict = None  # type: Any
        self.slots = []  # type: Any
        for each in reversed(_MRO(cls)):
            in_python = _FLAGS(each) & _HEAP_TYPE and not _FLAGS(each) & _IMMUTABLE_TYPE
            for name, member in list(_VARS(each).items()):
                is_slot = type(member) is types.MemberDescriptorType
                if name == "__dict__" and (is_slot or (in_python and type(member) is types.GetSetDescriptorType)):
                    self.dict = member
                elif is_slot and "__slots__" in _VARS(each):
                    self.slots.append((name, member))


class _Walk(object):
    def __init__(self, frame):
        # type: (Any) -> None
        self.is_whole = True
        self.kinds = {}  # type: Any
        self.seen = {}  # type: Any  # holds each object, so that no id is used twice
        self.rows = {}  # type: Any
        self.files = []  # type: Any
        self.waiting = deque()  # type: Any
        self.tensor = _vars_of_module("torch").get("Tensor")
        self.array = _vars_of_module("numpy").get("ndarray")
        self.mapping = _vars_of_module("mmap").get("mmap")
        self.cache = _vars_of_module("functools").get("_lru_cache_wrapper")
        self.add_roots(frame)

    def add_roots(self, frame):
        # type: (Any) -> None
        frames = []
        while frame is not None and frame.f_code.co_name != "_bootstrap":  # below that lie a forked parent's frames
            frames.append(frame)
            frame = frame.f_back
        frames.reverse()
        own = [each for each in frames if _is_users(each.f_code.co_filename)]
        for each in own:
            variables = _locals_of(each)
            self.is_whole &= variables is not None
            self.add_variables(variables or [], each.f_code.co_filename, each.f_code.co_name)
            self.add_variables(list(each.f_globals.items()), each.f_code.co_filename, "")
        for each in frames:
            if each not in own and not each.f_code.co_filename.startswith(probe.HERE):
                self.add_variables(_locals_of(each) or [], "", "")
        for name in list(sys.modules):
            variables = _vars_of_module(name)
            if _is_users(variables.get("__file__")) and len(self.files) < MAX_FILES:
                self.add_variables(list(variables.items()), variables["__file__"], "")
        figures = _vars_of_module("matplotlib._pylab_helpers").get("Gcf")
        if figures is not None:
            self.add_variables([("matplotlib's open figures", _VARS(figures).get("figs"))], "", "")

    def add_variables(self, variables, file, function):
        # type: (Any, str, str) -> None
        if file and file not in self.files:
            self.files.append(file)
        for name, value in variables:
            if type(name) is str and not name.startswith("__"):
                path = self.kind_of(value).name if name == "self" else name
                self.follow(value, path, 0, 1.0, file, function)

    def kind_of(self, value):
        # type: (Any) -> Any
        cls = type(value)
        if id(cls) not in self.kinds:
            self.kinds[id(cls)] = _Kind(cls)
        return self.kinds[id(cls)]

    def follow(self, value, path, depth, weight, file, function):
        # type: (Any, str, int, float, str, str) -> None
        """`weight` is the number of siblings that it stands for."""
        if id(value) not in self.seen and len(self.seen) < MAX_OBJECTS and not self.kind_of(value).is_leaf:
            self.seen[id(value)] = value
            self.waiting.append((value, path, depth, weight, file, function))

    def result(self, ends_by):
        # type: (float) -> Any
        deadline = probe.real.cpu_time() + MAX_SECONDS
        while self.waiting and probe.real.cpu_time() < deadline and probe.real.monotonic() < ends_by:
            try:
                self.visit(*self.waiting.popleft())
            except Exception:  # such as a tensor with no storage
                if probe.is_the_jobs():
                    raise
        rows = sorted(self.rows.values(), key=lambda row: -(row[5] + row[6] + 1000 * row[4] * (1 + 100 * row[7])))
        return (
            self.files,
            [tuple(row) for row in rows[:MAX_ROWS]],
            self.is_whole and not self.waiting and len(self.seen) < MAX_OBJECTS,
        )

    def visit(self, value, path, depth, weight, file, function):
        # type: (Any, str, int, float, str, str) -> None
        kind = self.kind_of(value)
        entries, items, limit = self.contents(value, kind)
        if entries >= 2:
            sized = {id(value): value}
            sizes = [self.size(each, sized, 0) for each in items[-ITEMS_SIZED:]]
            sizes = sizes[1:] or sizes or [(0, 0, 0)]  # the first is charged for all that they share
            host, card = (sum(each[column] for each in sizes) * entries / len(sizes) for column in (0, 1))
            self.note(value, path, file, function, weight, entries, host, card, any(each[2] for each in sizes), limit)
        elif not entries and self.is_buffer(value, kind):
            host, card, has_graph = self.size(value, {}, 0)
            chain = _chain_length(value.grad_fn) if has_graph else 0
            if host + card >= BIG_BYTES or chain >= 8:
                self.note(None, path, file, function, weight, chain if chain >= 8 else 0, host, card, chain >= 8, None)
        if depth >= MAX_DEPTH:
            return
        if kind.base is dict and path.endswith(_OF_MODULES):
            for name, each in list(islice(dict.items(value), 4 * ITEMS_FOLLOWED)):
                if type(name) is str:
                    self.follow(each, path.rpartition(".")[0] + "." + name, depth, weight, file, function)
        elif type(value) is not self.cache:
            # The newest items of a long container are other ones at each walk, so they are only sized.
            for each in items if entries <= ITEMS_FOLLOWED else self.oldest(value, kind):
                self.follow(each, path + "[...]", depth + 1, weight * entries / len(items), file, function)
        owner = kind.file if _is_users(kind.file) else ""
        for name, each in self.attributes(value, kind):
            self.follow(each, path + "." + name, depth + 1, weight, owner or file, "")

    def note(self, value, path, file, function, weight, entries, host, card, has_graph, limit):
        # type: (Any, str, str, str, float, int, float, float, bool, Any) -> None
        """Siblings share a path, and a row."""
        identity = 0 if value is None or "[...]" in path else id(value)
        row = self.rows.setdefault((path, file, function), [path[-200:], file, function, identity, 0, 0, 0, False, 0])
        for column, amount in ((4, entries), (5, host), (6, card), (8, limit or 0)):
            row[column] += int(weight * amount)
        row[7] |= bool(has_graph)

    def is_buffer(self, value, kind):
        # type: (Any, Any) -> bool
        return kind.base in _BUFFERS or any(each and issubclass(kind.cls, each) for each in (self.tensor, self.array))

    def oldest(self, value, kind):
        # type: (Any, Any) -> Any
        return list(islice(dict.values(value) if kind.base is dict else kind.base.__iter__(value), ITEMS_FOLLOWED))

    def contents(self, value, kind):
        # type: (Any, Any) -> Any
        """How many entries it has, the newest of them, and how many it may have."""
        base = kind.base
        if kind.cls is self.cache:
            _, _, limit, entries = value.cache_info()
            held = gc.get_referents(value) if entries <= MAX_CACHE_ENTRIES else []
            table = next((each for each in held if type(each) is dict and len(each) == entries), {})
            if limit is None:
                return entries, list(islice(table.values(), ITEMS_SIZED)), None
            pairs = [each for each in held[: 3 * ITEMS_SIZED] if type(each) is not type]  # each entry's key and result
            return entries, pairs[1 : 2 * entries : 2], limit
        if base is None or base in _BUFFERS:
            return 0, [], None
        entries, limit = base.__len__(value), deque.__dict__["maxlen"].__get__(value) if base is deque else None
        if base in (list, tuple):
            return entries, list(base.__getitem__(value, slice(-ITEMS_FOLLOWED, None))), None
        if base is deque or (base is dict and sys.version_info >= (3, 8, 1)):  # 3.8.0 can crash on it
            newest = deque.__reversed__(value) if base is deque else reversed(dict.values(value))
            return entries, list(islice(newest, ITEMS_FOLLOWED))[::-1], limit
        return entries, self.oldest(value, kind), None

    def attributes(self, value, kind):
        # type: (Any, Any) -> Any
        if issubclass(kind.cls, type):
            is_users = _is_users(_vars_of_module(_VARS(value).get("__module__")).get("__file__"))
            found = list(_VARS(value).items()) if is_users else []
        elif kind.cls is types.FunctionType:
            found = _kept_by(value) if _is_users(value.__code__.co_filename) else []
        else:
            variables = kind.dict.__get__(value) if kind.dict else None
            found = list(islice(variables.items(), 8 * ITEMS_FOLLOWED)) if type(variables) is dict else []
            for name, slot in kind.slots:
                try:
                    found.append((name, slot.__get__(value)))
                except AttributeError:
                    continue
            if self.tensor and issubclass(kind.cls, self.tensor) and self.is_plain(kind):
                found.append(("_backward_hooks", value._backward_hooks))
        return [(name, each) for name, each in found if type(name) is str and not name.startswith("__")]

    def is_plain(self, kind):
        # type: (Any) -> bool
        """A subclass of Tensor may run its own code on any call."""
        return kind.cls is self.tensor or kind.cls is _vars_of_module("torch.nn.parameter").get("Parameter")

    def size(self, value, sized, depth):
        # type: (Any, Any, int) -> Any
        """Bytes on the host, bytes on a card, and whether it holds a graph. What is in `sized` is not counted again."""
        if id(value) in sized or len(sized) > 400:
            return 8, 0, False
        sized[id(value)] = value
        kind = self.kind_of(value)
        if self.tensor and issubclass(kind.cls, self.tensor):
            return _tensor_size(value, sized) if self.is_plain(kind) else (100, 0, False)
        if self.array and issubclass(kind.cls, self.array):
            owner = self.array.base.__get__(value)  # a view keeps all of it alive; a mapped file counts for nothing
            if owner is None:
                return 112 + self.array.nbytes.__get__(value), 0, False
            return 112 + (0 if type(owner) is self.mapping else self.size(owner, sized, depth)[0]), 0, False
        if kind.cls is self.mapping:
            return 100 if value.closed else len(value), 0, False
        if kind.base in _BUFFERS:
            return 16 + kind.base.__sizeof__(value), 0, False
        if kind.is_leaf or issubclass(kind.cls, type) or depth > 4:
            return 32, 0, False
        entries, items, _ = self.contents(value, kind)
        items = items if entries <= ITEMS_FOLLOWED else items[-ITEMS_SIZED:]
        parts = [(entries / len(items), each) for each in items] + [
            (1, each) for _, each in self.attributes(value, kind)
        ]
        sizes = [(share, self.size(each, sized, depth + 1)) for share, each in parts]
        host, card = (sum(share * each[column] for share, each in sizes) for column in (0, 1))
        own = kind.base.__sizeof__(value) if kind.base else 150
        return 16 + own + host, card, any(each[2] for _, each in sizes)


def _kept_by(function):
    # type: (Any) -> Any
    """Its closure, its defaults and its attributes."""
    code, defaults = function.__code__, function.__defaults__ or ()
    found = list(zip(code.co_varnames[code.co_argcount - len(defaults) :], defaults))
    for name, cell in zip(code.co_freevars, function.__closure__ or ()):
        try:
            found.append((name, cell.cell_contents))
        except ValueError:
            continue
    return found + list((function.__kwdefaults__ or {}).items()) + list(function.__dict__.items())


def _tensor_size(tensor, sized):
    # type: (Any, Any) -> Any
    """A view keeps its whole storage alive."""
    device = tensor.device.type
    size = 0
    if device in ("cpu", "cuda") and not tensor.is_sparse:
        is_untyped = hasattr(tensor, "untyped_storage")
        storage = tensor.untyped_storage() if is_untyped else tensor.storage()
        if -storage._cdata not in sized:
            sized[-storage._cdata] = storage
            size = storage.size() * (1 if is_untyped else storage.element_size())
    return 400 + size * (device == "cpu"), size * (device == "cuda"), tensor.grad_fn is not None


def _chain_length(node):
    # type: (Any) -> int
    """How often the last operation was applied to its own result, as in `total = total + loss`."""
    operation, length = type(node), 0
    while node is not None and length < MAX_CHAIN:
        length += 1
        inputs = [each for each, _ in node.next_functions if each is not None]
        inputs += [each for near in inputs for each, _ in near.next_functions[:2]]
        node = next((each for each in inputs if type(each) is operation), None)
    return length
