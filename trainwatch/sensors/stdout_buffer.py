"""Reads, from outside, what a Python has printed and not yet written. The process is neither paused nor changed.

The text lies in two places: a BufferedWriter's buffer, and after that the list of strings that its TextIOWrapper has
yet to hand down. The offsets are those of Modules/_io/textio.c and bufferedio.c on a 64-bit machine, which are the same
from Python 3.6 to 3.14. The job goes on meanwhile, so every length is checked, and a reading that does not add up is
dropped.
"""

import os
import struct
from typing import NamedTuple

STREAMS_AT = 1 << 19
SLOTS = 4096
MOST_BYTES = 1 << 18  # Python 3.14 holds back 128 kB
READ_AGAIN_BELOW = 32  # strings. After a flush, a short list may well get the same addresses again

_SLOT = struct.Struct("7Q")
_WRAPPER = struct.Struct("Q16xQ96xQq")  # its type, buffer, pending_bytes and pending_bytes_count
_WRITER = struct.Struct("40xQ24xqq")  # its buffer, write_pos and write_end
_OBJECT = struct.Struct("QqQ")  # its type and length, and a list's items
_POINTER_BYTES = 8


class Layout(NamedTuple):
    """What the probe has told of one process."""

    pid: int
    stream: int
    stream_type: int
    list_type: int
    bytes_type: int
    object_header: int  # its size. It ends with the pointer to the type
    string_header: int


def layout_in(table: int, pid: int) -> Layout | None:
    slot = os.pread(table, _SLOT.size, STREAMS_AT + pid % SLOTS * _SLOT.size)
    layout = Layout(*_SLOT.unpack(slot)) if len(slot) == _SLOT.size else None
    return layout if layout and layout.pid == pid else None


class StdoutBuffer:
    def __init__(self, pid: int, layout: Layout) -> None:
        self.layout, self._pid = layout, pid
        self._addresses = self._text = b""  # of the strings that have been read

    def read(self) -> bytes | None:
        """None where it cannot be read just now."""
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
        wrapper = kind, writer, pending, pending_bytes = self._fields(memory, self.layout.stream, _WRAPPER)
        if kind != self.layout.stream_type or not 0 <= pending_bytes <= MOST_BYTES:
            raise ValueError("this is no TextIOWrapper")
        text = self._buffered(memory, writer) + self._pending(memory, pending, pending_bytes)
        after = self._fields(memory, self.layout.stream, _WRAPPER)
        if after[:3] != wrapper[:3] or after[3] < pending_bytes:
            raise ValueError("it was flushed meanwhile")
        return text

    def _buffered(self, memory: int, writer: int) -> bytes:
        (kind,) = self._fields(memory, writer, struct.Struct("Q"))
        (name,) = struct.unpack(
            "Q", os.pread(memory, _POINTER_BYTES, kind + self.layout.object_header + _POINTER_BYTES)
        )
        if os.pread(memory, 18, name) != b"_io.BufferedWriter":  # as under python -u
            return b""
        buffer, start, end = _WRITER.unpack(os.pread(memory, _WRITER.size, writer + self.layout.object_header))
        return os.pread(memory, end - start, buffer + start) if 0 <= start < end <= MOST_BYTES else b""

    def _pending(self, memory: int, pending: int, size: int) -> bytes:
        addresses = struct.pack("Q", pending) if pending else b""
        if pending:
            kind, length, items = self._fields(memory, pending, _OBJECT)
            if kind == self.layout.list_type:
                addresses = os.pread(memory, _POINTER_BYTES * min(length, MOST_BYTES), items)
        if len(self._addresses) < READ_AGAIN_BELOW * _POINTER_BYTES or not addresses.startswith(self._addresses):
            self._addresses = self._text = b""
        new = struct.iter_unpack("Q", addresses[len(self._addresses) :])
        self._addresses, self._text = addresses, self._text + b"".join(self._string(memory, each) for (each,) in new)
        if len(self._text) < size:
            raise ValueError("the strings do not add up")
        return self._text

    def _string(self, memory: int, address: int) -> bytes:
        """Bytes, or a str that is pure ASCII."""
        layout = self.layout
        kind, length, _ = self._fields(memory, address, _OBJECT)
        if not 0 <= length <= MOST_BYTES:
            raise ValueError("this is no string")
        header = layout.object_header + 2 * _POINTER_BYTES if kind == layout.bytes_type else layout.string_header
        return os.pread(memory, length, address + header)

    def _fields(self, memory: int, address: int, fields: struct.Struct) -> tuple[int, ...]:
        """From the pointer to the object's type on."""
        return fields.unpack(os.pread(memory, fields.size, address + self.layout.object_header - _POINTER_BYTES))
