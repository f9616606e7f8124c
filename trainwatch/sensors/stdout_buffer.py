"""Reads what a Python process has printed and not yet written, from outside and without pausing or changing it.

The text lies in two places: a BufferedWriter's buffer, and after that the list of strings that its TextIOWrapper has
yet to hand down. The offsets are those of Modules/_io/textio.c and bufferedio.c on a 64-bit machine, which are the same
from Python 3.6 to 3.14. The job goes on meanwhile, so every length is checked, and a reading that does not add up is
dropped.
"""

import os
import struct
from typing import NamedTuple

from trainwatch.probe.trainwatch_layout import STDOUT_FORMAT, stdout_slot_at

MAX_BUFFER_BYTES = 1 << 18  # Python 3.14 buffers 128 kB, so a larger length is a misreading.
MIN_CACHED_STRINGS = 32  # A shorter list is read again, because after a flush it may get the same addresses.

_SLOT = struct.Struct(STDOUT_FORMAT)
_WRAPPER = struct.Struct("Q16xQ96xQq")  # The fields are the type, buffer, pending_bytes and pending_bytes_count.
_WRITER = struct.Struct("40xQ24xqq")  # The fields are buffer, write_pos and write_end.
_OBJECT = struct.Struct("QqQ")  # The fields are the type, the length and a list's items.
_POINTER_BYTES = 8
_WRITER_TYPE = b"_io.BufferedWriter"


class Layout(NamedTuple):
    """The addresses and sizes that the probe has published for one process, in the order of STDOUT_FIELDS."""

    pid: int
    stream: int
    stream_type: int
    list_type: int
    bytes_type: int
    object_header: int  # This is the header's size. It ends with the pointer to the type.
    string_header: int


def layout_in(table: int, pid: int) -> Layout | None:
    """Returns the process's entry in the probe's table, or None if it has none."""
    slot = os.pread(table, _SLOT.size, stdout_slot_at(pid))
    layout = Layout(*_SLOT.unpack(slot)) if len(slot) == _SLOT.size else None
    return layout if layout and layout.pid == pid else None


class StdoutBuffer:
    """The stdout buffer of one process."""

    def __init__(self, pid: int, layout: Layout) -> None:
        self.layout, self._pid = layout, pid
        self._addresses = self._text = b""  # These cache the pending strings that have been read.

    def read(self) -> bytes | None:
        """Returns the buffered bytes, or None if they cannot be read just now."""
        try:
            memory = os.open(f"/proc/{self._pid}/mem", os.O_RDONLY)
            try:
                return self._read(memory)
            finally:
                os.close(memory)
        except (OSError, OverflowError, struct.error, ValueError):
            self._addresses = self._text = b""
            return None

    def _read(self, memory: int) -> bytes:
        wrapper = type_address, writer, pending, pending_bytes = self._fields(memory, self.layout.stream, _WRAPPER)
        if type_address != self.layout.stream_type or not 0 <= pending_bytes <= MAX_BUFFER_BYTES:
            raise ValueError("this is no TextIOWrapper")
        text = self._buffered(memory, writer) + self._pending(memory, pending, pending_bytes)
        after = self._fields(memory, self.layout.stream, _WRAPPER)
        if after[:3] != wrapper[:3] or after[3] < pending_bytes:
            raise ValueError("it was flushed meanwhile")
        return text

    def _buffered(self, memory: int, writer: int) -> bytes:
        """Returns the bytes in the BufferedWriter."""
        (type_address,) = self._fields(memory, writer, struct.Struct("Q"))
        (name,) = struct.unpack(
            "Q", os.pread(memory, _POINTER_BYTES, type_address + self.layout.object_header + _POINTER_BYTES)
        )
        if os.pread(memory, len(_WRITER_TYPE), name) != _WRITER_TYPE:  # Under python -u there is no buffer.
            return b""
        buffer, start, end = _WRITER.unpack(os.pread(memory, _WRITER.size, writer + self.layout.object_header))
        return os.pread(memory, end - start, buffer + start) if 0 <= start < end <= MAX_BUFFER_BYTES else b""

    def _pending(self, memory: int, pending: int, size: int) -> bytes:
        """Returns the text that the TextIOWrapper holds, which is one string or a list of them."""
        addresses = struct.pack("Q", pending) if pending else b""
        if pending:
            type_address, length, items = self._fields(memory, pending, _OBJECT)
            if type_address == self.layout.list_type:
                addresses = os.pread(memory, _POINTER_BYTES * min(length, MAX_BUFFER_BYTES), items)
        if len(self._addresses) < MIN_CACHED_STRINGS * _POINTER_BYTES or not addresses.startswith(self._addresses):
            self._addresses = self._text = b""
        new = struct.iter_unpack("Q", addresses[len(self._addresses) :])
        self._addresses, self._text = (
            addresses,
            self._text + b"".join(self._string(memory, address) for (address,) in new),
        )
        if len(self._text) < size:
            raise ValueError("the strings do not add up")
        return self._text

    def _string(self, memory: int, address: int) -> bytes:
        """Returns the content of a bytes object, or of a str that is pure ASCII."""
        layout = self.layout
        type_address, length, _ = self._fields(memory, address, _OBJECT)
        if not 0 <= length <= MAX_BUFFER_BYTES:
            raise ValueError("this is no string")
        header = (
            layout.object_header + 2 * _POINTER_BYTES if type_address == layout.bytes_type else layout.string_header
        )
        return os.pread(memory, length, address + header)

    def _fields(self, memory: int, address: int, fields: struct.Struct) -> tuple[int, ...]:
        """Unpacks an object's fields, starting at the pointer to its type."""
        return fields.unpack(os.pread(memory, fields.size, address + self.layout.object_header - _POINTER_BYTES))
