"""Finds the records in JSON, however it is laid out: as a list, as columns, or as either inside something else."""

import json
import re
from collections.abc import Iterator
from typing import Any

from trainwatch.parse.cells import number_in
from trainwatch.parse.columns import Role, column_named, holds_losses
from trainwatch.parse.labels import EVALUATION
from trainwatch.parse.rows import Cells

MAX_VALUE_CHARS = 8 << 20  # Decoded, this takes some 100 MB.
MAX_LIST_CHARS = 3 << 20  # A longer list of records is decoded one record at a time.
SKIM_KEEPS_BYTES = 4000  # This is room for a few records.
MAX_DEPTH = 8  # Records that are nested deeper are not looked for.
MAX_FAULTS = 100  # Each fault costs another attempt to decode, so a hopeless file is given up.
LONGEST_LITERAL = len("-Infinity")

_CONTAINERS = (list, dict)
_BETWEEN_RECORDS = re.compile(rb"\}\s*,\s*(?=\{)")
_OPENING = re.compile(r"[\[{]")
_DOCUMENT_START = re.compile(r'\s*(?:\[\s*)?\{\s*"|\s*\[\s*\[')
_PASTED_AROUND = re.compile(r"\A(?:(?:```|//|#).*\n)+|```\Z")  # This matches a code fence, or comments above the JSON.
_NAME = re.compile(r'"([\w/ .()-]{1,80})"\s*[:,\]]')
_UNIX_TIME = re.compile(r"\d{10}(?:\.\d+)?")
# Numbers stay text, as the cells of a table are.
_DECODER = json.JSONDecoder(parse_float=str, parse_int=str, parse_constant=str)


def is_document(start: str) -> bool:
    """Decides whether a file is JSON with losses in it. A log may begin with JSON, but other text follows."""
    start = _PASTED_AROUND.sub("", start.strip()).strip()
    if not _DOCUMENT_START.match(start):
        return False
    try:
        value, end = _DECODER.raw_decode(start)
    except json.JSONDecodeError as error:
        goes_on = error.msg.startswith("Unterminated") or error.pos >= len(start) - LONGEST_LITERAL
        return goes_on and (start.startswith("[[") or holds_losses(tuple(set(_NAME.findall(start)))))
    except RecursionError:
        return False
    # Records that each take several lines, one after the other, are no JSON lines either.
    is_followed_by_more = "\n" in start[:end] and start[end:].lstrip().startswith("{") and start.endswith("}")
    return (end == len(start) or is_followed_by_more) and any(records_in(value))


def records_in_line(line: str) -> list[Cells]:
    """Returns the records in one line of JSON, and none for any other line."""
    if not _DOCUMENT_START.match(line):
        return []
    try:
        return list(records_in(_DECODER.decode(line)))
    except (ValueError, RecursionError):
        return []


def skim_records(block: bytes) -> bytes:
    """Returns the first record and the last few of a block from the middle of a list of records."""
    first = _BETWEEN_RECORDS.search(block)
    last = _BETWEEN_RECORDS.search(block, max(0, len(block) - SKIM_KEEPS_BYTES))
    return block[: first.end()] + block[last.end() :] if first and last else block


class JsonDocument:
    """Decodes the largest values that are whole, so a document that is huge or cut off still gives its records."""

    def __init__(self) -> None:
        self.faults = 0  # This counts the values that were too large, cut off or damaged.
        self._text = ""

    def feed(self, text: str, is_last: bool) -> Iterator[Cells]:
        """Yields the records that this piece of the document completes."""
        text = self._text + text
        at = 0
        while self.faults < MAX_FAULTS and (opening := _OPENING.search(text, at)):
            try:
                value, at = _DECODER.raw_decode(text, opening.start())
            except (ValueError, RecursionError):
                is_list = _BETWEEN_RECORDS.search(text[-SKIM_KEEPS_BYTES:].encode())
                if not is_last and len(text) - opening.start() < (MAX_LIST_CHARS if is_list else MAX_VALUE_CHARS):
                    self._text = text[opening.start() :]
                    return
                self.faults += 1
                at = opening.end()
            else:
                yield from records_in(value)
        self._text = ""


def records_in(value: Any, inherited: dict[str, str] | None = None, depth: int = 0) -> Iterator[Cells]:
    """Yields the records in a decoded value. `inherited` is the phase or the index that the keys around it give."""
    inherited = inherited or {}
    if depth > MAX_DEPTH:
        return
    if isinstance(value, list):
        if _is_tensorboard_triple(value):
            yield _cells({"step": value[1], "value": value[2]})
        for element in value:
            if isinstance(element, _CONTAINERS):
                yield from records_in(element, inherited, depth + 1)
    elif isinstance(value, dict):
        if records := _own_records(value):
            yield from (_cells(inherited | record) for record in records)
            return
        for key, inner in value.items():
            yield from records_in(inner, inherited | _said_by_key(key), depth + 1)


def _own_records(value: dict[str, Any]) -> list[dict[str, Any]]:
    """Returns the records that an object stands for as a whole, if it has one of the known layouts."""
    if all(map(_is_scalar, value.values())):
        return _from_flat(value)
    return _from_split(value) or _from_columns(value) or _from_nested(value)


def _said_by_key(key: str) -> dict[str, str]:
    if key.lower() in EVALUATION:
        return {"phase": key}
    return {"index": key} if key.isdigit() else {}


def _from_split(value: dict[str, Any]) -> list[dict[str, Any]]:
    """Reads pandas' orient="split", and a table of Weights & Biases."""
    names, data = value.get("columns"), value.get("data")
    if not (isinstance(names, list) and isinstance(data, list) and holds_losses(tuple(map(str, names)))):
        return []
    rows = enumerate(row for row in data if isinstance(row, list))
    return [{"index": str(index), **dict(zip(map(str, names), row, strict=False))} for index, row in rows]


def _from_columns(value: dict[str, Any]) -> list[dict[str, Any]]:
    """Reads a column for each metric: a list in Keras' history, and by default a mapping from the index in pandas."""
    columns = {name: column for name, content in value.items() if (column := _as_column(content))}
    loss = next((column for name, column in columns.items() if column_named(name).role is Role.LOSS), None)
    if loss is None:
        return []
    # A list of another length was logged at other steps, and nothing says at which.
    aligned = {name: column for name, column in columns.items() if len(column) == len(loss)}
    return [{"index": index, **{name: column.get(index) for name, column in aligned.items()}} for index in loss]


def _as_column(value: Any) -> dict[str, Any]:
    if isinstance(value, list):
        value = {str(index): cell for index, cell in enumerate(value)}
    is_column = isinstance(value, dict) and all(key.isdigit() and _is_scalar(cell) for key, cell in value.items())
    return value if is_column else {}


def _from_nested(value: dict[str, Any]) -> list[dict[str, Any]]:
    """Reads a record whose values may be one level down, as in {"step": 5, "train": {"loss": 0.4}}."""
    record = {key: cell for key, cell in value.items() if _is_scalar(cell)}
    if not record or any(map(_is_list_of_records, value.values())):
        return []
    for key, inner in value.items():
        if isinstance(inner, dict) and not key.isdigit():
            record |= {f"{key}/{name}": cell for name, cell in inner.items() if _is_scalar(cell)}
    return _from_flat(record)


def _from_flat(record: dict[str, Any]) -> list[dict[str, Any]]:
    # Settings name a loss too, as in {"loss": "mse"}.
    names = tuple(name for name, cell in record.items() if cell is None or number_in(str(cell)) is not None)
    return [record] if holds_losses(names) else []


def _is_list_of_records(value: Any) -> bool:
    return isinstance(value, list) and bool(value) and isinstance(value[0], dict)


def _is_tensorboard_triple(value: list[Any]) -> bool:
    """Decides whether a list is one point of TensorBoard's JSON export: a time, a step and a value."""
    return len(value) == 3 and all(map(_is_scalar, value)) and bool(_UNIX_TIME.fullmatch(str(value[0])))


def _is_scalar(value: Any) -> bool:
    return not isinstance(value, _CONTAINERS)


def _cells(record: dict[str, Any]) -> Cells:
    return [(column_named(name), "" if value is None else str(value)) for name, value in record.items()]
