"""The heap scan: measures the containers that the job's variables lead to, and then those that grow inside libraries.

It is loaded only when the watcher asks. It runs in the job, between two steps, so it calls none of the job's code:
trainwatch_objects.py says how. It never uses gc.get_objects(), which hands out half-built objects. The syntax is that
of Python 3.6.
"""

import _thread
import gc
import sys
from collections import deque
from itertools import islice

MYPY = False
if MYPY:
    from typing import Any  # noqa: F401

    from trainwatch.probe import trainwatch_layout as layout
    from trainwatch.probe import trainwatch_libraries as libraries
    from trainwatch.probe import trainwatch_objects as objects
    from trainwatch.probe import trainwatch_sizes as sizes
    from trainwatch.probe import trainwatch_stores as stores

    probe = None  # type: Any
else:
    libraries = probe.load("trainwatch_libraries")
    objects = probe.load("trainwatch_objects")
    sizes = probe.load("trainwatch_sizes")
    stores = probe.load("trainwatch_stores")

# The job stands still during a scan. Each of these limits trades what a scan can find against that pause.
MAX_CPU_S = 0.1  # This is CPU time, since a loaded machine should not cut the scan short.
MAX_LIBRARIES_CPU_S = 0.15  # This is for the modules of libraries, and comes on top.
KEEPS_GIL_S = 0.6
MAX_OBJECTS = 20000
MAX_DEPTH = 8
OWNERS_DEPTH = 2  # An object's attributes, and their entries, lie this deep.
MAX_ROWS = 400
MAX_FILES = 60
MAX_PATH_CHARS = 200
MAX_SUBMODULES = 128  # This is for each torch module, and also limits its parameters and its buffers.

# A single tensor, array or string gets a row only from this size on, or with a chain this long in its autograd graph.
MIN_BUFFER_BYTES = 1 << 18
MIN_GRAPH_CHAIN = 8

# These decide which rows are kept. An entry counts like 1 kB, and one with a graph like 100 kB more.
_ENTRY_WORTH_BYTES = 1000
_GRAPH_WORTH_BYTES = 100000

_ROUNDING_S = 1e-7  # Python rounds the switch interval down to microseconds, so this is added to restore it exactly.

_TORCH_MODULE_DICTS = ("_modules", "_parameters", "_buffers")  # Their keys are attribute names, and not data.


def stack_of(frame):
    # type: (Any) -> Any
    """Returns the frame and those that called it, the outermost first."""
    frames = []
    while frame is not None and frame.f_code.co_name != "_bootstrap":  # Below it lie a forked parent's frames.
        frames.append(frame)
        frame = frame.f_back
    return frames[::-1]


def scan(frame):
    # type: (Any) -> Any
    """Scans from a running frame. A library's container is found only by comparing two such scans."""
    return scan_frames(stack_of(frame), searches_libraries=True)


def scan_frames(frames, searches_libraries):
    # type: (Any, bool) -> Any
    """Returns the user's files, a row for each container, and whether the scan was complete.

    No other thread may run meanwhile: ndarray.resize() fails while we refer to the array. A thread that wants the GIL
    asks for it only after the switch interval, so that is made longer than the scan can take.
    """
    has_threads = _thread._count() > 0
    if has_threads and not getattr(sys, "_is_gil_enabled", lambda: True)():
        return [], [], False
    torch = objects.vars_of_module("torch._C")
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
                return _HeapScan(frames).run(ends_by, searches_libraries)
        return _HeapScan(frames).run(ends_by, searches_libraries)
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


class _Name(object):
    """Says how an object was reached. sensors/variables.py says what each field means."""

    __slots__ = ("file", "function", "holder", "path")

    def __init__(self, path, file, function, holder):
        # type: (str, str, str, str) -> None
        self.path, self.file, self.function, self.holder = path, file, function, holder


class _Row(object):
    """Adds up the objects that share one path, such as all the lists in a dict. It has the SCAN_ROW_FIELDS."""

    def __init__(self, name, identity):
        # type: (_Name, int) -> None
        self.path = name.path[-MAX_PATH_CHARS:]
        self.file = name.file
        self.function = name.function
        self.holder = name.holder[:MAX_PATH_CHARS]
        self.identity = identity
        self.entries = self.max_entries = self.earlier_entries = self.host_bytes = self.gpu_bytes = 0
        self.entry_type = ""
        self.has_graph = False
        self.is_always_sent = False

    def add(self, weight, entries, size, max_entries=None):
        # type: (float, int, sizes.Size, Any) -> None
        self.entries += int(weight * entries)
        self.max_entries += int(weight * (max_entries or 0))
        self.host_bytes += int(weight * size.host_bytes)
        self.gpu_bytes += int(weight * size.gpu_bytes)
        self.has_graph |= size.has_graph

    def importance(self):
        # type: () -> Any
        entry_worth = _ENTRY_WORTH_BYTES + (_GRAPH_WORTH_BYTES if self.has_graph else 0)
        return self.is_always_sent, self.host_bytes + self.gpu_bytes + self.entries * entry_worth

    def as_tuple(self):
        # type: () -> Any
        return tuple(getattr(self, field) for field in layout.SCAN_ROW_FIELDS)


class _HeapScan(object):
    """Visits objects breadth first, from the user's variables on, so that each is named by its shortest path."""

    def __init__(self, frames):
        # type: (Any) -> None
        self.has_read_all_locals = True
        self.seen = {}  # type: Any  # It holds each object, so that no id is used twice.
        self.rows = {}  # type: Any
        self.files = []  # type: Any
        self.queue = deque()  # type: Any
        self.maybe_borrowed = []  # type: Any
        self.reader = objects.Reader()
        self.estimator = sizes.Estimator(self.reader)
        self.add_frames(frames)
        self.add_modules()

    def add_frames(self, frames):
        # type: (Any) -> None
        """Queues the variables on the stack. The user's come first, so that their names are the ones reported."""
        users_frames = [frame for frame in frames if objects.is_users(frame.f_code.co_filename)]
        for frame in users_frames:
            variables = objects.locals_of(frame)
            if variables is None:
                self.has_read_all_locals = False
            self.add_variables(variables or [], frame.f_code.co_filename, frame.f_code.co_name)
            self.add_variables(list(frame.f_globals.items()), frame.f_code.co_filename, "")
        for frame in frames:
            if frame not in users_frames and not frame.f_code.co_filename.startswith(probe.HERE):
                module = dict.get(frame.f_globals, "__name__")
                owner = module + "." + frame.f_code.co_name if type(module) is str else ""
                self.add_variables(objects.locals_of(frame) or [], "", "", owner)

    def add_modules(self):
        # type: () -> None
        """Queues the globals of the user's modules."""
        for name in list(sys.modules):
            variables = objects.vars_of_module(name)
            if objects.is_users(variables.get("__file__")) and len(self.files) < MAX_FILES:
                self.add_variables(list(variables.items()), variables["__file__"], "")

    def add_variables(self, variables, file, function, owner=""):
        # type: (Any, str, str, str) -> None
        """`owner` is the library's function that has these variables, if they are not the user's."""
        if file and file not in self.files:
            self.files.append(file)
        for name, value in objects.with_ordinary_names(variables):
            if self.is_new(value):
                info = self.reader.type_of(value)
                named = _Name(info.name if name == "self" else name, file, function, owner and owner + "." + name)
                if owner and (info.base or self.reader.is_buffer(info)):
                    self.maybe_borrowed.append((value, named))
                else:
                    self.enqueue(value, named, 0, 1.0)

    def is_new(self, value):
        # type: (Any) -> bool
        return id(value) not in self.seen and len(self.seen) < MAX_OBJECTS and not self.reader.type_of(value).is_leaf

    def enqueue(self, value, name, depth, weight):
        # type: (Any, _Name, int, float) -> None
        """Queues an object. In a sample of a long container, it stands for `weight` entries."""
        self.seen[id(value)] = value
        self.queue.append((value, name, depth, weight))

    def run(self, ends_by, searches_libraries):
        # type: (float, bool) -> Any
        for path, entries in stores.counts(self.reader):
            self.add_count(_Name(path, "", "", path), entries)
        has_time = _time_limit(MAX_CPU_S, ends_by)
        while self.queue and self.queue[0][2] < OWNERS_DEPTH and has_time():
            _attempt(self.visit, *self.queue.popleft())
        self.add_unowned()
        while self.queue and has_time():
            _attempt(self.visit, *self.queue.popleft())
        if searches_libraries:
            _attempt(self.search_libraries, _time_limit(MAX_LIBRARIES_CPU_S, ends_by))
        rows = sorted(self.rows.values(), key=_Row.importance, reverse=True)[:MAX_ROWS]
        is_complete = self.has_read_all_locals and not self.queue and len(self.seen) < MAX_OBJECTS
        return self.files, [row.as_tuple() for row in rows], is_complete

    def add_unowned(self):
        # type: () -> None
        """Visits next the data in libraries' locals that no object owns.

        A helper may have been handed an object's store, whose name must not depend on where the scan interrupts.
        """
        deeper, self.queue = self.queue, deque()
        for value, name in self.maybe_borrowed:
            if id(value) not in self.seen:
                self.enqueue(value, name, 0, 1.0)
        self.queue.extend(deeper)

    def search_libraries(self, has_time):
        # type: (Any) -> None
        measured = {row.identity for row in self.rows.values()}
        for path, container, earlier_entries in libraries.Search(self.reader).run(has_time):
            if id(container) not in measured:
                row = _attempt(self.measure, container, _Name(path, "", "", path), 1.0)
                if row:
                    row.earlier_entries, row.is_always_sent = earlier_entries, True

    def visit(self, value, name, depth, weight):
        # type: (Any, _Name, int, float) -> None
        """Gives the object a row if it is worth one, and queues what it refers to."""
        info = self.reader.type_of(value)
        versions = stores.compiled_versions(value, info, self.reader)
        if versions:
            self.add_count(_Name(name.path, name.file, name.function, info.name_in_library), versions)
            return
        self.measure(value, name, weight)
        if depth >= MAX_DEPTH:
            return
        if info.base is dict and name.path.endswith(_TORCH_MODULE_DICTS):
            module_path = name.path.rpartition(".")[0]
            for key, member in list(islice(dict.items(value), MAX_SUBMODULES)):
                if type(key) is str and self.is_new(member):
                    self.enqueue(member, _Name(module_path + "." + key, name.file, name.function, ""), depth, weight)
        elif info.base and info.base not in objects.BUFFERS:
            any_entry = _Name(name.path + layout.ANY_ENTRY, name.file, name.function, name.holder)
            self.follow_entries(value, info, any_entry, depth + 1, weight)
        file = info.file if info.is_users else name.file
        for key, attribute in self.reader.attributes(value, info):
            if self.is_new(attribute):
                holder = info.name_in_library and info.name_in_library + "." + key
                self.enqueue(attribute, _Name(name.path + "." + key, file, "", holder), depth + 1, weight)

    def follow_entries(self, container, info, name, depth, weight):
        # type: (Any, Any, _Name, int, float) -> None
        """The newest entries of a long container are different at each scan, so the oldest are followed."""
        oldest = objects.oldest_entries(container, info)
        for entry in oldest:
            if self.is_new(entry):
                self.enqueue(entry, name, depth, weight * info.base.__len__(container) / len(oldest))

    def measure(self, value, name, weight):
        # type: (Any, _Name, float) -> Any
        """Gives a row to a container or a buffer that is worth one. It returns the row of a container."""
        info = self.reader.type_of(value)
        entries, newest, max_entries = self.reader.contents(value, info)
        if entries >= 2:
            size = self.estimator.size_of_entries(value, entries, newest)
            row = self.row_for(name, 0 if layout.ANY_ENTRY in name.path else id(value))
            row.add(weight, entries, size, max_entries)
            row.entry_type = self.reader.type_of(newest[-1]).name_in_library[:MAX_PATH_CHARS] if newest else ""
            return row
        if not entries and self.reader.is_buffer(info):
            self.measure_buffer(value, name, weight)
        return None

    def measure_buffer(self, value, name, weight):
        # type: (Any, _Name, float) -> None
        """Gives a row to a large buffer, or to a tensor with a long graph, whose length then counts as its entries."""
        size = self.estimator.size(value, {}, 0)
        chain = sizes.chain_length(value.grad_fn) if size.has_graph else 0
        size.has_graph = chain >= MIN_GRAPH_CHAIN
        if size.has_graph or size.host_bytes + size.gpu_bytes >= MIN_BUFFER_BYTES:
            self.row_for(name, 0).add(weight, chain if size.has_graph else 0, size)

    def add_count(self, name, entries):
        # type: (_Name, int) -> None
        """Gives a row to a store whose entries can be counted, but not measured."""
        row = self.row_for(name, 0)
        row.entries += entries
        row.is_always_sent = True

    def row_for(self, name, identity):
        # type: (_Name, int) -> Any
        key = (name.path, name.file, name.function)
        if key not in self.rows:
            self.rows[key] = _Row(name, identity)
        return self.rows[key]


def _time_limit(cpu_s, ends_by):
    # type: (float, float) -> Any
    """Returns a function that says whether there is still time."""
    cpu_deadline = probe.real.cpu_time() + cpu_s
    return lambda: probe.real.cpu_time() < cpu_deadline and probe.real.monotonic() < ends_by


def _attempt(work, *arguments):
    # type: (Any, *Any) -> Any
    try:
        return work(*arguments)
    except Exception:  # Some objects cannot be measured, such as a tensor with no storage, or the stack is full.
        if probe.is_jobs_exception():
            raise
        return None
