"""What runs leave for later ones, in $XDG_STATE_HOME/trainwatch. Each replaces only its own files, with no lock.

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
from trainwatch.store.folder import replace_durably
from trainwatch.store.ownership import SUMMARY, entries_of

RUNS_KEPT = 8
COMMANDS_KEPT = 200
MAX_FILE_BYTES = 10**6
FORGOTTEN_AFTER_S = 30 * 86400

T = TypeVar("T")


class Running(msgspec.Struct):
    name: str
    host: str
    watcher: tuple[str, int, int] | None
    summary: RunSummary


class RunStore:
    """Its methods raise OSError."""

    def __init__(self, started: Started, name: str) -> None:
        state = os.environ.get("XDG_STATE_HOME", "")
        self._root = Path(state if os.path.isabs(state) else os.path.expanduser("~/.local/state")) / "trainwatch"
        self._started, self._name = started, name
        key = codec.encode([started.host, started.cwd, started.command])
        self._folder = self._root / "runs" / f"{zlib.crc32(key):08x}{zlib.adler32(key):08x}"
        self._file = f"{int(started.unix_time * 1000):014}-{os.urandom(3).hex()}.json"
        self._kept: tuple[object, ...] | None = None

    def earlier(self) -> list[RunSummary]:
        found = (_read(each, RunSummary) for each in _summaries_in(self._folder)[-RUNS_KEPT:])
        return [
            each for each in found if each and each.format <= step_stats.FORMAT and each.pace and each.pace.step_s > 0
        ]

    def unfinished(self) -> list[tuple[Path, Running]]:
        """Of this host."""
        found = []
        for path in _summaries_in(self._root / "running"):
            with contextlib.suppress(FileNotFoundError):
                if time.time() - path.stat().st_mtime > FORGOTTEN_AFTER_S:
                    path.unlink()
                elif (running := _read(path, Running)) and running.host == self._started.host:
                    found.append((path, running))
        return found

    def keep(self, summary: RunSummary) -> None:
        if (
            summary.pace
            and (kept := (summary.pace.step_s, bool(summary.pace.hotspots), summary.was_impaired)) != self._kept
        ):
            replace_durably(self._folder / self._file, codec.encode(summary))
            if self._kept is None:
                self._prune()
            self._kept = kept
        last = msgspec.structs.replace(summary, pace=None)
        running = Running(self._name, self._started.host, self._started.watcher, last)
        replace_durably(self._root / "running" / self._file, codec.encode(running))

    def end(self) -> None:
        (self._root / "running" / self._file).unlink(missing_ok=True)

    def _prune(self) -> None:
        """A run that was impaired goes first, so that a long fault does not push out every yardstick."""
        files = _summaries_in(self._folder)[:-1]
        files.sort(key=lambda each: (run := _read(each, RunSummary)) is not None and not run.was_impaired)
        with contextlib.suppress(OSError):  # another run may be pruning too
            for path in files[: max(0, len(files) + 1 - RUNS_KEPT)]:
                path.unlink(missing_ok=True)
            commands = [each for each in entries_of(self._folder.parent) if _is_of_a_command(each)]
            for folder in sorted(commands, key=lambda each: each.stat().st_mtime)[:-COMMANDS_KEPT]:
                for path in SUMMARY.files_in(folder):
                    path.unlink(missing_ok=True)
                if not entries_of(folder):
                    folder.rmdir()


def _is_of_a_command(folder: Path) -> bool:
    return bool(re.fullmatch(r"[0-9a-f]{16}", folder.name)) and folder.is_dir() and not folder.is_symlink()


def _summaries_in(folder: Path) -> list[Path]:
    return [each for each in SUMMARY.files_in(folder) if each.suffix == ".json"]  # and no draft


def _read(path: Path, kind: type[T]) -> T | None:
    try:
        with open(path, "rb") as file:
            return msgspec.json.decode(file.read(MAX_FILE_BYTES), type=kind)
    except (OSError, msgspec.DecodeError, UnicodeDecodeError, RecursionError):
        return None
