"""Converts records and incidents to JSON and back."""

import json
import re
from typing import Any

import msgspec

from trainwatch.model import incident, records
from trainwatch.model.errors import TrainwatchError

# A real incident is far below both limits. They keep a wrong file from exhausting the memory or the stack.
MAX_INCIDENT_BYTES = 10 * 10**6
MAX_INCIDENT_DEPTH = 50

_WRONG_FILE_HINT = "Give a file from a run's incidents/ folder. To check a log, use trainwatch scan"
_SURROGATE = re.compile("[\ud800-\udfff]")
_ROW_OF_NUMBERS = re.compile(rb'\[((?:\n +(?:[-+\d.e]+|null|"-?inf"|"nan"),?){2,8})\n +\]')
_record_decoder = msgspec.json.Decoder(records.Record)


def encode(value: object) -> bytes:
    """Returns compact JSON. Characters that are not valid Unicode are replaced."""
    try:
        return msgspec.json.encode(value)
    except UnicodeEncodeError:  # A path may not be UTF-8.
        return msgspec.json.encode(_without_surrogates(msgspec.to_builtins(value)))


def encode_pretty(value: object) -> bytes:
    """Returns indented JSON in which a short list of numbers, such as a point of a timeline, stays on one line."""
    text = msgspec.json.format(encode(value), indent=2)
    return _ROW_OF_NUMBERS.sub(lambda match: b"[%s]" % b" ".join(match[1].split()), text) + b"\n"


def decode_record(line: bytes) -> records.Record | None:
    """Returns the record, or None if the line is incomplete or has a type that a later release added."""
    try:
        record: records.Record = _record_decoder.decode(line)
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError):
        return None
    return record


def decode_incident(data: bytes, name: str) -> tuple[incident.Incident, dict[str, Any]]:
    """Returns the incident and its plain JSON, which also has any fields that this release does not know."""
    if len(data) > MAX_INCIDENT_BYTES:
        message = f"{name} is over {MAX_INCIDENT_BYTES // 10**6} MB, so it is not an incident file"
        raise TrainwatchError(message, _WRONG_FILE_HINT)
    try:
        document = msgspec.json.decode(decode_text(data))
        _check_document(document, name)
        return msgspec.convert(document, incident.Incident), document
    except RecursionError:
        raise _too_deep(name) from None
    except msgspec.DecodeError as error:
        hint = "Copy the file again, or recreate it from its run: trainwatch replay RUN --out DIR"
        raise TrainwatchError(f"{name} is damaged ({error})", hint) from None


def decode_text(data: bytes) -> str:
    """Decodes JSON text, which a Windows editor may have saved as UTF-16 or with a byte order mark."""
    return data.decode(json.detect_encoding(data), errors="replace")


def _check_document(document: Any, name: str) -> None:
    """Raises an error unless the JSON is an incident in a format that this release can read."""
    if _is_deeper_than(MAX_INCIDENT_DEPTH, document):
        raise _too_deep(name)
    if not isinstance(document, dict) or "format" not in document:
        raise TrainwatchError(f"{name} is not an incident file", _WRONG_FILE_HINT)
    if isinstance(document["format"], int) and document["format"] > incident.FORMAT:
        raise TrainwatchError(
            f"{name} has format {document['format']}, but this trainwatch reads only up to format {incident.FORMAT}",
            "Upgrade trainwatch from its clone: git pull, then pip install .",
        )


def _too_deep(name: str) -> TrainwatchError:
    message = f"{name} is nested over {MAX_INCIDENT_DEPTH} deep, so it is not an incident file"
    return TrainwatchError(message, _WRONG_FILE_HINT)


def _is_deeper_than(depth: int, value: Any) -> bool:
    if depth < 0:
        return True
    if isinstance(value, dict):
        value = list(value.values())
    return isinstance(value, list) and any(_is_deeper_than(depth - 1, child) for child in value)


def _without_surrogates(value: Any) -> Any:
    if isinstance(value, str):
        return _SURROGATE.sub("\ufffd", value)
    if isinstance(value, dict):
        return {_without_surrogates(key): _without_surrogates(child) for key, child in value.items()}
    if isinstance(value, list | tuple):
        return [_without_surrogates(child) for child in value]
    return value
