"""Keeps the history of runs in $XDG_STATE_HOME/trainwatch. Each run replaces only its own files, with no lock.

runs/COMMAND/RUN.json    one summary. COMMAND is a digest of the host, the folder and the command
running/RUN.json         there while the run lasts, so that the next can tell if the machine went down
"""

import contextlib
import os
import re
import time
import zlib
from pathlib import Path
from typing import TypeVar

import msgspec

from trainwatch.model import codec, step_stats
from trainwatch.model.records import Started
from trainwatch.model.step_stats import RunSummary
from trainwatch.store.folder import replace_durably, state_folder
from trainwatch.store.ownership import SUMMARY, entries_of

# These keep the history small. Runs are counted for each command.
RUNS_KEPT = 8
COMMANDS_KEPT = 200
MAX_FILE_BYTES = 10**6
FORGOTTEN_AFTER_S = 30 * 86400  # After a month, a run that never ended is no longer worth reporting.

T = TypeVar("T")


class Running(msgspec.Struct):
    """Describes a run that has not ended yet, or that never ended properly."""

    name: str
    host: str
    watcher: tuple[str, int, int] | None
    summary: RunSummary


class RunStore:
    """Reads and writes the history for one run of one command. Its methods raise OSError."""

    def __init__(self, started: Started, name: str) -> None:
        self._root = state_folder()
        self._started = started
        self._name = name
        key = codec.encode([started.host, started.cwd, started.command])
        self._folder = self._root / "runs" / f"{zlib.crc32(key):08x}{zlib.adler32(key):08x}"
        self._file = f"{int(started.unix_time * 1000):014}-{os.urandom(3).hex()}.json"
        self._stored_essentials: tuple[object, ...] | None = None

    def earlier(self) -> list[RunSummary]:
        """Returns the summaries of this command's latest runs that measured a step time, oldest first."""
        summaries = (_read(path, RunSummary) for path in _summaries_in(self._folder)[-RUNS_KEPT:])
        return [summary for summary in summaries if summary and _is_usable_baseline(summary)]

    def unfinished(self) -> list[tuple[Path, Running]]:
        """Returns the runs on this host that have not ended, and deletes the files of very old ones."""
        unfinished = []
        for path in _summaries_in(self._root / "running"):
            with contextlib.suppress(FileNotFoundError):
                if time.time() - path.stat().st_mtime > FORGOTTEN_AFTER_S:
                    path.unlink()
                elif (running := _read(path, Running)) and running.host == self._started.host:
                    unfinished.append((path, running))
        return unfinished

    def keep(self, summary: RunSummary) -> None:
        """Stores the summary if it has changed in what matters, and notes that the run is still going."""
        if summary.pace:
            essentials = (summary.pace.step_s, bool(summary.pace.hotspots), summary.was_impaired)
            if essentials != self._stored_essentials:
                replace_durably(self._folder / self._file, codec.encode(summary))
                if self._stored_essentials is None:
                    self._prune()
                self._stored_essentials = essentials
        brief = msgspec.structs.replace(summary, pace=None)
        running = Running(self._name, self._started.host, self._started.watcher, brief)
        replace_durably(self._root / "running" / self._file, codec.encode(running))

    def end(self) -> None:
        """Notes that the run has ended properly."""
        (self._root / "running" / self._file).unlink(missing_ok=True)

    def _prune(self) -> None:
        """Deletes old runs and commands. Impaired runs go first, so that a long fault leaves a healthy baseline."""
        older = _summaries_in(self._folder)[:-1]
        older.sort(key=_was_healthy)
        surplus = max(0, len(older) + 1 - RUNS_KEPT)
        with contextlib.suppress(OSError):  # Another run may be pruning too.
            for path in older[:surplus]:
                path.unlink(missing_ok=True)
            commands = [folder for folder in entries_of(self._folder.parent) if _is_of_a_command(folder)]
            for folder in sorted(commands, key=lambda folder: folder.stat().st_mtime)[:-COMMANDS_KEPT]:
                for path in SUMMARY.files_in(folder):
                    path.unlink(missing_ok=True)
                if not entries_of(folder):
                    folder.rmdir()


def _is_usable_baseline(summary: RunSummary) -> bool:
    return summary.format <= step_stats.FORMAT and summary.pace is not None and summary.pace.step_s > 0


def _was_healthy(path: Path) -> bool:
    summary = _read(path, RunSummary)
    return summary is not None and not summary.was_impaired


def _is_of_a_command(folder: Path) -> bool:
    return bool(re.fullmatch(r"[0-9a-f]{16}", folder.name)) and folder.is_dir() and not folder.is_symlink()


def _summaries_in(folder: Path) -> list[Path]:
    """Returns the finished files, oldest first, and no drafts."""
    return [path for path in SUMMARY.files_in(folder) if path.suffix == ".json"]


def _read(path: Path, kind: type[T]) -> T | None:
    try:
        with open(path, "rb") as file:
            return msgspec.json.decode(file.read(MAX_FILE_BYTES), type=kind)
    except (OSError, msgspec.DecodeError, UnicodeDecodeError, RecursionError):
        return None
