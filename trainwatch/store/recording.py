"""The recording: every record that the engine was fed, as JSON lines.

recording/NNN-HOST/journal.jsonl           the start, the job's context, the end, Ctrl-C and actions; never pruned
recording/NNN-HOST/samples-NNNNNN.jsonl    all else; gzipped once full, and pruned to a cap
recording/NNN-HOST/manifest.json           how much there should be, and what was dropped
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

SEGMENT_BYTES = 4 * 10**6
_PERMANENT: tuple[type, ...] = (
    records.Started,
    records.Ended,
    records.Context,
    records.EarlierRuns,
    records.Acted,
    records.Interrupted,
)
_PERMANENT += (records.Ordered, records.Terminated)


class Recorder:
    """The only writer of its folder. Its methods raise OSError, and can be called again afterwards."""

    def __init__(self, run: Path, host: str, max_bytes: int) -> None:
        self._folder = _claim_folder(run / "recording", re.sub(r"[^\w.-]", "_", host))
        self._max_bytes = max_bytes
        self._segment_bytes = min(SEGMENT_BYTES, max_bytes // 4)
        self._segment, self._written = 1, 0
        self._closed: dict[int, int] = {}  # the size of each segment
        self._protected = {1}  # the start shows what the job's routine is
        self._processes: dict[int, records.ProcessInfo] = {}
        self._joined: dict[int, tuple[int, int]] = {}
        self._described = True
        self._torn = False
        self._manifest, self._stored_manifest = Manifest(), Manifest()

    def write(self, batch: Sequence[records.Record]) -> None:
        journal = [each for each in batch if isinstance(each, _PERMANENT)]
        samples = [whole for each in batch if not isinstance(each, _PERMANENT) for whole in self._standing_alone(each)]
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

    def note_lost(self, count: int) -> None:
        """These records never reached the disk. It is stored with the next that do."""
        self._manifest.lost_records += count

    @property
    def folder(self) -> Path:
        return self._folder

    def protect(self) -> None:
        """Keeps what led up to an incident."""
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

    def _standing_alone(self, record: records.Record) -> list[records.Record]:
        """A segment describes all processes again, since the one before it may be pruned."""
        if isinstance(record, records.Ranks):
            self._joined |= record.joined
        if not isinstance(record, records.Sample):
            return [record]
        known = self._processes | {each.pid: each for each in record.described}
        self._processes = {each.pid: known[each.pid] for each in record.processes if each.pid in known}
        self._joined = {pid: each for pid, each in self._joined.items() if pid in self._processes}
        if self._described:
            return [record]
        self._described = True
        living = {each.pid for each in record.processes if each.state != "Z"} | {each.pid for each in record.described}
        sample = replace(record, described=[each for each in self._processes.values() if each.pid in living])
        return [sample, records.Ranks(self._joined, t=record.t)] if self._joined else [sample]

    def _append(self, path: Path, batch: Sequence[records.Record]) -> int:
        if not batch:
            return 0
        data = b"\n" * self._torn + b"".join(codec.encode(each) + b"\n" for each in batch)
        self._torn, described, self._described = True, self._described, False
        with open(open_private(path, os.O_APPEND), "ab") as file:
            file.write(data)
        self._torn, self._described = False, described
        return len(data)

    def _rotate(self) -> None:
        segment, plain = self._segment, self._path(self._segment)
        self._segment, self._closed[segment], self._written, self._described = segment + 1, self._written, 0, False
        self._manifest.last_segment = segment
        draft = plain.with_suffix(".draft")
        try:
            with open(plain, "rb") as source, open(open_private(draft, os.O_TRUNC), "wb") as target:
                with gzip.GzipFile("", "wb", 6, target) as packer:
                    shutil.copyfileobj(source, packer)
                self._closed[segment] = target.tell()
            draft.replace(f"{plain}.gz")
            plain.unlink()
        finally:
            draft.unlink(missing_ok=True)
            self._prune()

    def _prune(self) -> None:
        for segment in sorted(self._closed, key=lambda each: (each in self._protected, each == 1, each)):
            if sum(self._closed.values()) + self._segment_bytes <= self._max_bytes:
                return
            del self._closed[segment]
            self._manifest.dropped_segments += 1
            for path in (self._path(segment), Path(f"{self._path(segment)}.gz")):
                path.unlink(missing_ok=True)

    def _path(self, segment: int) -> Path:
        return self._folder / f"samples-{segment:06}.jsonl"


def recordings_in(run: Path) -> list[Path]:
    """Oldest first. The job's own folders may lie among them."""
    found = [each for each in ownership.entries_of(run / "recording") if _may_be_recording(each)]
    return sorted(found, key=_number)


def recordings_of(run: Path) -> list[Path]:
    found = recordings_in(run)
    if not found:
        raise TrainwatchError(
            f"{run} holds no recording", "Name a folder that --out was given, or one in trainwatch-runs/"
        )
    return found


def read_recording(folder: Path, damage: Damage | None = None) -> tuple[records.Started, Iterator[records.Record]]:
    """The start, and all records from it on. What cannot be read is skipped, and noted in `damage`."""
    damage = damage or Damage()
    damage.manifest = read_manifest(folder)  # first, since the files of a run that goes on get ahead of it
    started, journal = _read_journal(folder, damage)
    return started, heapq.merge(journal, records_of_segments(folder, damage), key=lambda record: record.t)


def read_end(folder: Path, count: int) -> tuple[records.Started, Iterator[records.Record]] | None:
    """The last records of a recording that has no ending, and the earlier ones that describe its processes."""
    started, journal = _read_journal(folder, Damage())
    if any(isinstance(each, records.Ended) for each in journal):
        return None
    lines = [line for segment in list(segments_in(folder).values())[-2:] for line in lines_in(segment, Damage())]
    wanted = [*(each for each in lines[:-count] if b'"described"' in each), *lines[-count:]]
    return started, heapq.merge(journal, filter(None, map(codec.decode_record, wanted)), key=lambda record: record.t)


def _read_journal(folder: Path, damage: Damage) -> tuple[records.Started, list[records.Record]]:
    path = folder / "journal.jsonl"
    journal = list(records_in(path, damage))
    if not journal or not isinstance(started := journal[0], records.Started):
        raise TrainwatchError(f"{path} is damaged or unreadable", "Copy the run's folder again")
    if started.format > records.FORMAT:
        raise TrainwatchError(
            f"{folder} has format {started.format}, and this trainwatch reads up to {records.FORMAT}",
            "Upgrade trainwatch from its clone: git pull, then pip install .",
        )
    with contextlib.suppress(OSError):
        if path.stat().st_size < damage.manifest.journal_bytes and path.name not in damage.unfinished:
            damage.cut_off.append(path.name)
    return started, journal


def _may_be_recording(folder: Path) -> bool:
    """On a full disk, an empty journal is all that comes of one."""
    is_blank = _number(folder) and ownership.head_of(folder / "journal.jsonl") == b""
    return bool(is_blank) or ownership.is_recording(folder)


def _number(folder: Path) -> int:
    match = re.match(r"([0-9]{3,})-", folder.name)
    return int(match[1]) if match else 0


def _claim_folder(parent: Path, host: str) -> Path:
    make_private(parent)
    number = max(map(_number, parent.iterdir()), default=0)
    while True:
        number += 1
        try:
            (folder := parent / f"{number:03}-{host}").mkdir(PRIVATE_FOLDER)
        except FileExistsError:
            continue
        return folder
