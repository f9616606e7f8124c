"""Writes and reads the recording: every record that the engine was fed, as JSON lines.

recording/NNN-HOST/journal.jsonl           the start, the job's context, the end, Ctrl-C and actions; never pruned
recording/NNN-HOST/samples-NNNNNN.jsonl    all else; gzipped once full, and pruned to a cap
recording/NNN-HOST/manifest.json           how much there should be, and what was dropped
recording/NNN-HOST/code.json.gz            the text of the user's files, which the engine does not need
"""

import contextlib
import gzip
import heapq
import os
import re
import shutil
from collections.abc import Iterator, Sequence
from pathlib import Path

from msgspec.structs import replace

from trainwatch.model import codec, records
from trainwatch.model.errors import TrainwatchError
from trainwatch.store import ownership
from trainwatch.store.code import write_code
from trainwatch.store.folder import PRIVATE_FOLDER, make_private, open_private
from trainwatch.store.segments import (
    Damage,
    Manifest,
    lines_in,
    read_manifest,
    records_in,
    records_of_segments,
    segments_in,
)

SEGMENT_BYTES = 4 * 10**6  # Larger segments mean fewer files, but more is dropped at a time.
_MIN_SEGMENTS = 4  # Under a small cap the segments shrink, so that this many fit.
_FIRST_SEGMENT = 1
_GZIP_LEVEL = 6  # This is zlib's default. Python's own, 9, takes more CPU time for little gain.
_PERMANENT: tuple[type, ...] = (
    records.Started,
    records.Ended,
    records.Context,
    records.LoadedPackages,
    records.EarlierRuns,
    records.Acted,
    records.Interrupted,
    records.Ordered,
    records.Terminated,
)


class Recorder:
    """Writes one watcher's recording, as its only writer. Its methods raise OSError, and work again afterwards."""

    def __init__(self, run: Path, host: str, max_bytes: int) -> None:
        self._folder = _claim_folder(run / "recording", re.sub(r"[^\w.-]", "_", host))
        self._max_bytes = max_bytes
        self._segment_bytes = min(SEGMENT_BYTES, max_bytes // _MIN_SEGMENTS)
        self._segment = _FIRST_SEGMENT
        self._written = 0
        self._closed_bytes: dict[int, int] = {}  # It holds the size of each finished segment.
        self._protected = {_FIRST_SEGMENT}  # The start shows what the job normally does.
        self._processes: dict[int, records.ProcessInfo] = {}
        self._joined: dict[int, tuple[int, int]] = {}
        self._segment_describes_processes = True
        self._last_line_is_torn = False
        self._manifest = Manifest()
        self._stored_manifest = Manifest()

    def write(self, batch: Sequence[records.Record]) -> None:
        """Appends each record to the journal or to the current segment."""
        journal: list[records.Record] = []
        samples: list[records.Record] = []
        code: dict[str, str] = {}
        for record in batch:
            if isinstance(record, records.Context) and record.setup and record.setup.code:
                code = record.setup.code
                journal.append(replace(record, setup=replace(record.setup, code={})))
            elif isinstance(record, _PERMANENT):
                journal.append(record)
            else:
                samples += self._self_contained(record)
        try:
            self._manifest.journal_bytes += self._append(self._folder / "journal.jsonl", journal)
            journal = []
            self._written += self._append(self._path(self._segment), samples)
        except OSError:
            self.note_lost(len(journal) + len(samples))
            raise
        if self._written >= self._segment_bytes:
            self._rotate()
        self._store_manifest()
        if code:
            write_code(self._folder, code)

    def note_lost(self, count: int) -> None:
        """Counts records that never reached the disk. The count is stored with the next records that do."""
        self._manifest.lost_records += count

    @property
    def folder(self) -> Path:
        return self._folder

    def protect(self) -> None:
        """Marks the segments around this moment, when an incident has opened, to be pruned last."""
        self._protected |= {self._segment - 1, self._segment, self._segment + 1}

    def close(self) -> None:
        if self._written:
            self._rotate()
        self._store_manifest()

    def _store_manifest(self) -> None:
        if self._manifest != self._stored_manifest:
            with open(open_private(self._folder / ".manifest", os.O_TRUNC), "wb") as file:
                file.write(codec.encode(self._manifest))
            os.replace(self._folder / ".manifest", self._folder / "manifest.json")
            self._stored_manifest = replace(self._manifest)

    def _self_contained(self, record: records.Record) -> list[records.Record]:
        """Returns the records to store for this one.

        A segment's first sample describes all processes and ranks again, since the segment before it may be pruned.
        """
        if isinstance(record, records.Ranks):
            self._joined |= record.joined
        if not isinstance(record, records.Sample):
            return [record]
        if record.described or len(record.processes) != len(self._processes) or not self._segment_describes_processes:
            known = self._processes | {process.pid: process for process in record.described}
            self._processes = {usage.pid: known[usage.pid] for usage in record.processes if usage.pid in known}
            self._joined = {pid: rank for pid, rank in self._joined.items() if pid in self._processes}
        if self._segment_describes_processes:
            return [record]
        self._segment_describes_processes = True
        living = {usage.pid for usage in record.processes if usage.state != "Z"}
        living |= {process.pid for process in record.described}
        sample = replace(record, described=[process for process in self._processes.values() if process.pid in living])
        return [sample, records.Ranks(self._joined, t=record.t)] if self._joined else [sample]

    def _append(self, path: Path, batch: Sequence[records.Record]) -> int:
        """Appends the records to the file, and returns how many bytes that took."""
        if not batch:
            return 0
        data = b"".join(codec.encode(record) + b"\n" for record in batch)
        if self._last_line_is_torn:
            data = b"\n" + data
        # If the write raises, it may have left half a line and lost the descriptions. So that is assumed until it ends.
        described_processes = self._segment_describes_processes
        self._last_line_is_torn = True
        self._segment_describes_processes = False
        with open(open_private(path, os.O_APPEND), "ab") as file:
            file.write(data)
        self._last_line_is_torn = False
        self._segment_describes_processes = described_processes
        return len(data)

    def _rotate(self) -> None:
        """Starts a new segment, and compresses the finished one."""
        finished = self._segment
        plain = self._path(finished)
        self._closed_bytes[finished] = self._written
        self._manifest.last_segment = finished
        self._segment += 1
        self._written = 0
        self._segment_describes_processes = False
        draft = plain.with_suffix(".draft")
        try:
            with open(plain, "rb") as source, open(open_private(draft, os.O_TRUNC), "wb") as target:
                with gzip.GzipFile("", "wb", _GZIP_LEVEL, target) as packer:
                    shutil.copyfileobj(source, packer)
                self._closed_bytes[finished] = target.tell()
            draft.replace(f"{plain}.gz")
            plain.unlink()
        finally:
            draft.unlink(missing_ok=True)
            self._prune()

    def _prune(self) -> None:
        """Deletes segments until one more fits: the oldest first, then the protected ones, and the very first last."""

        def worth(segment: int) -> tuple[bool, bool, int]:
            return segment in self._protected, segment == _FIRST_SEGMENT, segment

        for segment in sorted(self._closed_bytes, key=worth):
            if sum(self._closed_bytes.values()) + self._segment_bytes <= self._max_bytes:
                return
            del self._closed_bytes[segment]
            self._manifest.dropped_segments += 1
            for path in (self._path(segment), Path(f"{self._path(segment)}.gz")):
                path.unlink(missing_ok=True)

    def _path(self, segment: int) -> Path:
        return self._folder / f"samples-{segment:06}.jsonl"


def recordings_in(run: Path) -> list[Path]:
    """Returns the run's recordings, oldest first. Folders of the job's own among them are left out."""
    recordings = [folder for folder in ownership.entries_of(run / "recording") if _may_be_recording(folder)]
    return sorted(recordings, key=_number)


def recordings_of(run: Path) -> list[Path]:
    """Returns what recordings_in does, but raises TrainwatchError if there is none."""
    recordings = recordings_in(run)
    if not recordings:
        raise TrainwatchError(
            f"{run} holds no recording", "Name a folder in trainwatch-runs/, or one that you gave to --out"
        )
    return recordings


def read_recording(folder: Path, damage: Damage | None = None) -> tuple[records.Started, Iterator[records.Record]]:
    """Returns the start, and all records from it on. What cannot be read is skipped, and noted in `damage`."""
    damage = damage or Damage()
    damage.manifest = read_manifest(folder)  # It is read first, since a running job's files get ahead of it.
    started, journal = _read_journal(folder, damage)
    return started, heapq.merge(journal, records_of_segments(folder, damage), key=lambda record: record.t)


def read_end(folder: Path, count: int) -> tuple[records.Started, Iterator[records.Record]] | None:
    """Returns the start and the last records of a recording that was cut short, or None if it has an ending.

    The journal and the earlier records that describe its processes are included.
    """
    started, journal = _read_journal(folder, Damage())
    if any(isinstance(record, records.Ended) for record in journal):
        return None
    lines = [line for segment in list(segments_in(folder).values())[-2:] for line in lines_in(segment, Damage())]
    descriptions = [line for line in lines[:-count] if b'"described"' in line]
    wanted = descriptions + lines[-count:]
    return started, heapq.merge(journal, filter(None, map(codec.decode_record, wanted)), key=lambda record: record.t)


def last_context(folder: Path) -> records.Context | None:
    """Returns the recording's best description of the job's software, if it has any that can be read."""
    journal = records_in(folder / "journal.jsonl", Damage())
    return next(reversed([record for record in journal if isinstance(record, records.Context)]), None)


def _read_journal(folder: Path, damage: Damage) -> tuple[records.Started, list[records.Record]]:
    path = folder / "journal.jsonl"
    journal = list(records_in(path, damage))
    started = journal[0] if journal else None
    if not isinstance(started, records.Started):
        raise TrainwatchError(f"{path} is damaged or unreadable", "Copy the run's folder again")
    if started.format > records.FORMAT:
        raise TrainwatchError(
            f"{folder} has format {started.format}, and this trainwatch reads only formats up to {records.FORMAT}",
            "Upgrade trainwatch from its clone: git pull, then pip install .",
        )
    with contextlib.suppress(OSError):
        if path.stat().st_size < damage.manifest.journal_bytes and path.name not in damage.unfinished:
            damage.cut_off.append(path.name)
    return started, journal


def _may_be_recording(folder: Path) -> bool:
    """Accepts an empty journal too, since on a full disk that is all that comes of a recording."""
    is_blank = _number(folder) > 0 and ownership.head_of(folder / "journal.jsonl") == b""
    return is_blank or ownership.is_recording(folder)


def _number(folder: Path) -> int:
    """Returns the number that the folder's name begins with, or 0."""
    match = re.match(r"([0-9]{3,})-", folder.name)
    return int(match[1]) if match else 0


def _claim_folder(parent: Path, host: str) -> Path:
    """Makes a folder with the next free number. Watchers on other nodes may be doing the same."""
    make_private(parent)
    number = max(map(_number, parent.iterdir()), default=0)
    while True:
        number += 1
        folder = parent / f"{number:03}-{host}"
        try:
            folder.mkdir(PRIVATE_FOLDER)
        except FileExistsError:
            continue
        return folder
