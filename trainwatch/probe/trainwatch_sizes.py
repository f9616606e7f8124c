"""Estimates, for the heap scan, how much memory an object keeps alive.

Like trainwatch_objects.py, it calls none of the job's code. The syntax is that of Python 3.6.
"""

MYPY = False
if MYPY:
    from typing import Any  # noqa: F401

    from trainwatch.probe import trainwatch_layout as layout
    from trainwatch.probe import trainwatch_objects as objects

    probe = None  # type: Any
else:
    objects = probe.load("trainwatch_objects")

# These limits trade the accuracy of a size against the job's pause.
MAX_OBJECTS_SIZED = 400
MAX_DEPTH_SIZED = 4

# These are rough sizes of objects without their data. They only have to tell large entries from small ones.
_POINTER_BYTES = 8
_GC_HEADER_BYTES = 16
_LEAF_BYTES = 32
_OPAQUE_BYTES = 100
_ARRAY_BYTES = 112
_INSTANCE_BYTES = 150
_TENSOR_BYTES = 400


class Size(object):
    """Holds the estimated memory that an object keeps alive."""

    __slots__ = ("gpu_bytes", "has_graph", "host_bytes")

    def __init__(self, host_bytes=0, gpu_bytes=0, has_graph=False):
        # type: (float, float, bool) -> None
        self.host_bytes = host_bytes
        self.gpu_bytes = gpu_bytes
        self.has_graph = has_graph

    def add(self, other, times=1):
        # type: (Size, float) -> None
        self.host_bytes += times * other.host_bytes
        self.gpu_bytes += times * other.gpu_bytes
        self.has_graph |= other.has_graph


class Estimator(object):
    """Sizes objects from a sample of what they refer to."""

    def __init__(self, reader):
        # type: (objects.Reader) -> None
        self.reader = reader

    def size_of_entries(self, container, entries, newest):
        # type: (Any, int, Any) -> Size
        """Estimates the size of all the container's entries from the newest few."""
        counted = {id(container): container}
        sizes = [self.size(entry, counted, 0) for entry in newest[-objects.ENTRIES_SIZED :]]
        sizes = sizes[1:] or sizes or [Size()]  # The first is left out, since it is charged for all that they share.
        return Size(
            sum(size.host_bytes for size in sizes) * entries / len(sizes),
            sum(size.gpu_bytes for size in sizes) * entries / len(sizes),
            any(size.has_graph for size in sizes),
        )

    def size(self, value, counted, depth):
        # type: (Any, Any, int) -> Size
        """Estimates what the object keeps alive. What is in `counted`, by id, is not counted again."""
        if id(value) in counted or len(counted) > MAX_OBJECTS_SIZED:
            return Size(_POINTER_BYTES)
        counted[id(value)] = value
        info = self.reader.type_of(value)
        if self.reader.is_tensor(info):
            return _size_of_tensor(value, counted) if self.reader.is_plain_tensor(info) else Size(_OPAQUE_BYTES)
        if self.reader.is_array(info):
            return Size(_ARRAY_BYTES + self.data_bytes_of_array(value, counted, depth))
        if info.cls is self.reader.mmap_type:
            return Size(_OPAQUE_BYTES if value.closed else len(value))
        if info.base in objects.BUFFERS:
            return Size(_GC_HEADER_BYTES + info.base.__sizeof__(value))
        if info.is_leaf or issubclass(info.cls, type) or depth > MAX_DEPTH_SIZED:
            return Size(_LEAF_BYTES)
        return self.size_with_parts(value, info, counted, depth)

    def data_bytes_of_array(self, array, counted, depth):
        # type: (Any, Any, int) -> Any
        """Counts all of the array that a view keeps alive, and nothing for a mapped file."""
        owner = self.reader.array_type.base.__get__(array)
        if owner is None:
            return self.reader.array_type.nbytes.__get__(array)
        return 0 if type(owner) is self.reader.mmap_type else self.size(owner, counted, depth).host_bytes

    def size_with_parts(self, value, info, counted, depth):
        # type: (Any, Any, Any, int) -> Size
        entries, newest, _ = self.reader.contents(value, info)
        sample = newest if entries <= objects.ENTRIES_FOLLOWED else newest[-objects.ENTRIES_SIZED :]
        attributes = self.reader.attributes(value, info)
        total = Size()
        for entry in sample:
            total.add(self.size(entry, counted, depth + 1), times=entries / len(sample))
        for _, attribute in attributes:
            total.add(self.size(attribute, counted, depth + 1))
        total.host_bytes += _GC_HEADER_BYTES + (info.base.__sizeof__(value) if info.base else _INSTANCE_BYTES)
        return total


def _size_of_tensor(tensor, counted):
    # type: (Any, Any) -> Size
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
        return Size(_TENSOR_BYTES, storage_bytes, has_graph)
    return Size(_TENSOR_BYTES + storage_bytes, 0, has_graph)


def chain_length(node):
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
