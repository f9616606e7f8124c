"""Decodes the scalars in a TensorBoard event file. TensorBoard's own reader would bring in protobuf and NumPy."""

import struct
from collections.abc import Iterator

MAX_EVENT_BYTES = 1 << 16  # Larger events hold images or graphs.
# An event is framed by its length and that length's checksum in front, and by its own checksum behind.
LENGTH_BYTES = 8
HEADER_BYTES = 12
FOOTER_BYTES = 4

# These are field numbers and data types from the .proto files in TensorBoard's package `tensorboard.compat.proto`.
_EVENT_STEP, _EVENT_SUMMARY = 2, 5
_SUMMARY_VALUE = 1
_VALUE_TAG, _VALUE_SIMPLE, _VALUE_TENSOR = 1, 2, 8
_TENSOR_DTYPE, _TENSOR_CONTENT, _TENSOR_FLOATS, _TENSOR_DOUBLES = 1, 4, 5, 6
_DTYPE_FLOAT, _DTYPE_DOUBLE = 1, 2
# These are the wire types of protocol buffers.
_VARINT, _FIXED_64, _LENGTH_DELIMITED, _FIXED_32 = 0, 1, 2, 5
_FIXED_BYTES = {_FIXED_64: 8, _FIXED_32: 4}
_MAX_VARINT_BYTES = 10

_FLOAT_FORMAT_BY_SIZE = {4: "<f", 8: "<d"}


def event_length(header: bytes) -> int:
    return int.from_bytes(header[:LENGTH_BYTES], "little")


def scalars_in(event: bytes) -> list[tuple[int, str, float]]:
    """Returns the step, the tag and the value of each scalar in an event, or nothing if the event is damaged."""
    try:
        fields = dict(_fields(event))
        step, summary = fields.get(_EVENT_STEP, 0), fields.get(_EVENT_SUMMARY, b"")
        if not (isinstance(step, int) and isinstance(summary, bytes)):
            return []
        return [(step, tag, scalar) for tag, scalar in _tagged_scalars(summary)]
    except (IndexError, ValueError, struct.error):
        return []


def _tagged_scalars(summary: bytes) -> Iterator[tuple[str, float]]:
    for number, content in _fields(summary):
        if number == _SUMMARY_VALUE and isinstance(content, bytes):
            value = dict(_fields(content))
            tag, scalar = value.get(_VALUE_TAG), _scalar(value)
            if isinstance(tag, bytes) and scalar is not None:
                yield tag.decode(errors="replace"), scalar


def _scalar(value: dict[int, int | bytes]) -> float | None:
    """Returns the number in a summary's value, which holds it either directly or as a tensor of one element."""
    data, tensor = value.get(_VALUE_SIMPLE), value.get(_VALUE_TENSOR)
    if isinstance(tensor, bytes):
        fields = dict(_fields(tensor))
        if fields.get(_TENSOR_DTYPE) not in (_DTYPE_FLOAT, _DTYPE_DOUBLE):
            return None
        data = fields.get(_TENSOR_CONTENT) or fields.get(_TENSOR_FLOATS) or fields.get(_TENSOR_DOUBLES)
    if not isinstance(data, bytes) or len(data) not in _FLOAT_FORMAT_BY_SIZE:
        return None
    return float(struct.unpack(_FLOAT_FORMAT_BY_SIZE[len(data)], data)[0])


def _fields(data: bytes) -> Iterator[tuple[int, int | bytes]]:
    """Yields the number and the content of each field of a protocol buffer."""
    at = 0
    while at < len(data):
        key, at = _varint(data, at)
        number, wire_type = key >> 3, key & 7
        if wire_type == _VARINT:
            value, at = _varint(data, at)
            yield number, value
            continue
        if wire_type == _LENGTH_DELIMITED:
            size, at = _varint(data, at)
        elif wire_type in _FIXED_BYTES:
            size = _FIXED_BYTES[wire_type]
        else:
            raise ValueError("not a protocol buffer")
        yield number, data[at : at + size]
        at += size


def _varint(data: bytes, at: int) -> tuple[int, int]:
    """Returns the variable-length integer that begins at `at`, and the position after it."""
    value = 0
    for index in range(_MAX_VARINT_BYTES):
        value |= (data[at + index] & 0x7F) << 7 * index
        if data[at + index] < 0x80:
            return value, at + index + 1
    raise ValueError("an overlong number")
