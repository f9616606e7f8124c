"""Reads a recording's segments, and notes what is missing from them."""

import gzip
import zlib
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

import msgspec

from trainwatch.model import codec, records
from trainwatch.store import ownership

MAX_RECORD_BYTES = 20 * 10**6  # a longer line is read in pieces, and skipped as a torn one is
MAX_MANIFEST_BYTES = 10**4


class Manifest(msgspec.Struct):
    """What the recorder knows of its files, so that a reader can tell what is gone. Release 0.1.0 wrote none."""

    last_segment: int = 0  # that is complete
    dropped_segments: int = 0  # to stay under recording.max_size
    lost_records: int = 0  # that could not be written
    journal_bytes: int = 0

    @property
    def is_stored(self) -> bool:
        return self.journal_bytes > 0


@dataclass
class Damage:
    """It fills in as a recording is read."""

    manifest: Manifest = field(default_factory=Manifest)
    segments_found: int = 0
    segments_missing: int = 0  # the dropped ones among them
    cut_off: list[str] = field(default_factory=list)  # the names of files, as below
    empty: list[str] = field(default_factory=list)
    torn_lines: int = 0
    unfinished: list[str] = field(default_factory=list)  # their last line has no end, or has none yet


class _AnyRecord(msgspec.Struct):
    type: str


def read_manifest(folder: Path) -> Manifest:
    try:
        with open(folder / "manifest.json", "rb") as file:
            return msgspec.json.decode(file.read(MAX_MANIFEST_BYTES), type=Manifest)
    except (OSError, msgspec.DecodeError, UnicodeError, RecursionError):
        return Manifest()


def segments_in(folder: Path) -> dict[int, Path]:
    """In their order. Where one is there both plain and packed, the packed one is complete."""
    found = {}
    for path in ownership.entries_of(folder):
        if (match := ownership.SEGMENT.name.fullmatch(path.name)) and path.suffix != ".draft":
            found[int(match[1])] = path
    return dict(sorted(found.items()))


def records_of_segments(folder: Path, damage: Damage) -> Iterator[records.Record]:
    segments = segments_in(folder)
    damage.segments_found = len(segments)
    damage.segments_missing = max([damage.manifest.last_segment, *segments]) - len(segments.keys() - {0})
    for path in segments.values():
        # A run that goes on may have packed it since it was listed.
        yield from records_in(path if path.exists() or path.suffix == ".gz" else Path(f"{path}.gz"), damage)


def records_in(path: Path, damage: Damage) -> Iterator[records.Record]:
    line = b"\n"
    for line in lines_in(path, damage):
        if record := codec.decode_record(line):
            yield record
        elif line.endswith(b"\n") and line.strip() and not _is_of_a_later_release(line):
            damage.torn_lines += 1
    if not line.endswith(b"\n") and not codec.decode_record(line):
        damage.unfinished.append(path.name)


def lines_in(path: Path, damage: Damage) -> Iterator[bytes]:
    try:
        with gzip.open(path) if path.suffix == ".gz" else open(path, "rb") as file:
            yield from iter(lambda: file.readline(MAX_RECORD_BYTES), b"")
            if not file.tell():
                damage.empty.append(path.name)
    except (OSError, EOFError, zlib.error):
        damage.cut_off.append(path.name)


def _is_of_a_later_release(line: bytes) -> bool:
    try:
        msgspec.json.decode(line, type=_AnyRecord)
    except (msgspec.DecodeError, UnicodeError, RecursionError):
        return False
    return True
