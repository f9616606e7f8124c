"""Scalars in a TensorBoard event file. TensorBoard's own reader would bring in protobuf and NumPy."""

import struct
from collections.abc import Iterator

MAX_EVENT_BYTES = 1 << 16  # larger ones are images and graphs
HEADER_BYTES, FOOTER_BYTES = 12, 4
_FLOAT, _DOUBLE = 1, 2  # TensorFlow's data types


def event_length(header: bytes) -> int:
    return int.from_bytes(header[:8], "little")


def scalars_in(event: bytes) -> list[tuple[int, str, float]]:
    """Step, tag and value. Nothing, if the event is damaged."""
    try:
        fields = dict(_fields(event))
        step, summary = fields.get(2, 0), fields.get(5, b"")
        if not (isinstance(step, int) and isinstance(summary, bytes)):
            return []
        values = [dict(_fields(each)) for number, each in _fields(summary) if number == 1 and isinstance(each, bytes)]
        found = [(value.get(1), _scalar(value)) for value in values]
        return [(step, tag.decode(errors="replace"), x) for tag, x in found if isinstance(tag, bytes) and x is not None]
    except (IndexError, ValueError, struct.error):
        return []


def _scalar(value: dict[int, int | bytes]) -> float | None:
    data, tensor = value.get(2), value.get(8)
    if isinstance(tensor, bytes):
        fields = dict(_fields(tensor))
        data = (fields.get(4) or fields.get(5) or fields.get(6)) if fields.get(1) in (_FLOAT, _DOUBLE) else None
    if not isinstance(data, bytes) or len(data) not in (4, 8):
        return None
    return float(struct.unpack("<f" if len(data) == 4 else "<d", data)[0])


def _fields(data: bytes) -> Iterator[tuple[int, int | bytes]]:
    at = 0
    while at < len(data):
        key, at = _varint(data, at)
        if key & 7 == 0:
            value, at = _varint(data, at)
            yield key >> 3, value
            continue
        if key & 7 not in (1, 2, 5):
            raise ValueError("not a protocol buffer")
        size, at = _varint(data, at) if key & 7 == 2 else (8 if key & 7 == 1 else 4, at)
        yield key >> 3, data[at : at + size]
        at += size


def _varint(data: bytes, at: int) -> tuple[int, int]:
    value = 0
    for index in range(10):
        value |= (data[at + index] & 0x7F) << 7 * index
        if data[at + index] < 0x80:
            return value, at + index + 1
    raise ValueError("an overlong number")
