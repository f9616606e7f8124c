"""Reads a recording's segments, and notes what is missing from them."""

import gzip
import zlib
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

import msgspec

from trainwatch.model import codec, records
from trainwatch.store import ownership

MAX_RECORD_BYTES = 20 * 10**6  # A longer line is read in pieces, and skipped as a torn one is.
MAX_MANIFEST_BYTES = 10**4  # A real one has under 200 bytes.


class Manifest(msgspec.Struct):
    """Holds what the recorder knows of its files, so that a reader can tell what is gone. Release 0.1.0 wrote none."""

    last_segment: int = 0  # This is the last one that is complete.
    dropped_segments: int = 0  # These were deleted to stay under recording.max_size.
    lost_records: int = 0  # These could not be written.
    journal_bytes: int = 0

    @property
    def is_stored(self) -> bool:
        return self.journal_bytes > 0


@dataclass
class Damage:
    """Collects what is missing from a recording while it is read."""

    manifest: Manifest = field(default_factory=Manifest)
    segments_found: int = 0
    segments_missing: int = 0  # This includes the dropped ones.
    cut_off: list[str] = field(default_factory=list)  # This and the other lists hold the names of files.
    empty: list[str] = field(default_factory=list)
    torn_lines: int = 0
    unfinished: list[str] = field(default_factory=list)  # Their last line has no end, or has none yet.


class _AnyRecord(msgspec.Struct):
    type: str


def read_manifest(folder: Path) -> Manifest:
    """Returns the recording's manifest, or an empty one if that is missing or damaged."""
    try:
        with open(folder / "manifest.json", "rb") as file:
            return msgspec.json.decode(file.read(MAX_MANIFEST_BYTES), type=Manifest)
    except (OSError, msgspec.DecodeError, UnicodeError, RecursionError):
        return Manifest()


def segments_in(folder: Path) -> dict[int, Path]:
    """Returns the segments by number, in order. Of one that is there both plain and gzipped, it takes the gzipped."""
    segments = {}
    for path in ownership.entries_of(folder):
        if (match := ownership.SEGMENT.name.fullmatch(path.name)) and path.suffix != ".draft":
            segments[int(match[1])] = path
    return dict(sorted(segments.items()))


def records_of_segments(folder: Path, damage: Damage) -> Iterator[records.Record]:
    """Yields the records of all segments in order, even while the watcher still writes and packs them."""
    segments = segments_in(folder)
    damage.segments_found = len(segments)
    expected = max([damage.manifest.last_segment, *segments])  # Segments are numbered from 1.
    damage.segments_missing = expected - len(segments.keys() - {0})
    for path in segments.values():
        was_packed_meanwhile = not path.exists() and path.suffix != ".gz"
        yield from records_in(Path(f"{path}.gz") if was_packed_meanwhile else path, damage)


def records_in(path: Path, damage: Damage) -> Iterator[records.Record]:
    """Yields the records of one file, and skips torn lines and record types of later releases."""
    line = b"\n"
    for line in lines_in(path, damage):
        if record := codec.decode_record(line):
            yield record
        elif line.endswith(b"\n") and line.strip() and not _is_of_a_later_release(line):
            damage.torn_lines += 1
    if not line.endswith(b"\n") and not codec.decode_record(line):
        damage.unfinished.append(path.name)


def lines_in(path: Path, damage: Damage) -> Iterator[bytes]:
    """Yields the lines of a plain or gzipped file, as far as it can be read."""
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
