"""Records and incidents to JSON and back."""

import json
import re
from typing import Any

import msgspec

from trainwatch.model import incident, records
from trainwatch.model.errors import TrainwatchError

MAX_INCIDENT_BYTES = 10 * 10**6
MAX_INCIDENT_DEPTH = 50

_SURROGATE = re.compile("[\ud800-\udfff]")
_ROW_OF_NUMBERS = re.compile(rb'\[((?:\n +(?:[-+\d.e]+|null|"-?inf"|"nan"),?){2,8})\n +\]')
_record_decoder = msgspec.json.Decoder(records.Record)


def encode(value: object) -> bytes:
    try:
        return msgspec.json.encode(value)
    except UnicodeEncodeError:  # a path that is not UTF-8
        return msgspec.json.encode(_without_surrogates(msgspec.to_builtins(value)))


def encode_pretty(value: object) -> bytes:
    text = msgspec.json.format(encode(value), indent=2)
    return _ROW_OF_NUMBERS.sub(lambda match: b"[%s]" % b" ".join(match[1].split()), text) + b"\n"


def decode_record(line: bytes) -> records.Record | None:
    """None for a torn line, and for a type of record that a later release added."""
    try:
        record: records.Record = _record_decoder.decode(line)
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError):
        return None
    return record


def decode_incident(data: bytes, name: str) -> tuple[incident.Incident, dict[str, Any]]:
    """The incident, and its JSON as it stands, with any fields that this release does not know."""
    hint = "Copy it again, or make it anew from its run: trainwatch replay RUN --out DIR"
    not_one = "Give a file from a run's incidents/ folder; a log is for trainwatch scan"
    too_deep = TrainwatchError(f"{name} is nested over {MAX_INCIDENT_DEPTH} deep, as no incident is", not_one)
    if len(data) > MAX_INCIDENT_BYTES:
        raise TrainwatchError(f"{name} is over {MAX_INCIDENT_BYTES // 10**6} MB, as no incident is", not_one)
    try:
        document = msgspec.json.decode(decode_text(data))
        if _is_deeper_than(MAX_INCIDENT_DEPTH, document):
            raise too_deep
        if not isinstance(document, dict) or "format" not in document:
            raise TrainwatchError(f"{name} is not an incident file", not_one)
        if isinstance(document["format"], int) and document["format"] > incident.FORMAT:
            raise TrainwatchError(
                f"{name} has format {document['format']}, and this trainwatch reads up to {incident.FORMAT}",
                "Upgrade trainwatch from its clone: git pull, then pip install .",
            )
        return msgspec.convert(document, incident.Incident), document
    except RecursionError:
        raise too_deep from None
    except msgspec.DecodeError as error:
        raise TrainwatchError(f"{name} is damaged ({error})", hint) from None


def decode_text(data: bytes) -> str:
    """A file that may have passed through a Windows editor."""
    return data.decode(json.detect_encoding(data), errors="replace")


def _is_deeper_than(depth: int, value: Any) -> bool:
    inside = value.values() if isinstance(value, dict) else value if isinstance(value, list) else ()
    return depth < 0 or any(_is_deeper_than(depth - 1, each) for each in inside)


def _without_surrogates(value: Any) -> Any:
    if isinstance(value, str):
        return _SURROGATE.sub("\ufffd", value)
    if isinstance(value, dict):
        return {_without_surrogates(key): _without_surrogates(each) for key, each in value.items()}
    if isinstance(value, list | tuple):
        return [_without_surrogates(each) for each in value]
    return value
