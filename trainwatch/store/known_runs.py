"""Remembers where runs are, so that a job is found by its name after it has ended.

$XDG_STATE_HOME/trainwatch/known/RUN.json describes one run. RUN is a digest of the run's folder, so a folder that is
used again has one file. A file never says that its job is running: only the job's watcher can show that.
"""

import contextlib
import os
import zlib
from pathlib import Path

import msgspec

from trainwatch.model import codec
from trainwatch.store.folder import replace_durably, state_folder
from trainwatch.store.ownership import KNOWN_RUN, entries_of

RUNS_KEPT = 200  # Each is read to look a name up. An older run is still found by its own folder.
MAX_FILE_BYTES = 10**5


class KnownRun(msgspec.Struct):
    """Has all that a user may call a run by."""

    run: bytes  # This is the absolute path of its folder, which need not be UTF-8.
    cwd: str
    scripts: list[str]  # These are as the command gives them. The one that trains comes first.
    system: str  # The pids are of this boot and PID namespace.
    pids: list[int]
    unix_time: float

    @property
    def folder(self) -> Path:
        return Path(os.fsdecode(self.run))


def remember(known: KnownRun) -> None:
    """Stores the run, and forgets the oldest ones. Raises OSError."""
    folder = state_folder() / "known"
    replace_durably(folder / f"{zlib.crc32(known.run):08x}{zlib.adler32(known.run):08x}.json", codec.encode(known))
    if len(entries := entries_of(folder)) > RUNS_KEPT:
        with contextlib.suppress(FileNotFoundError):  # Another run is pruning too.
            for path in sorted(entries, key=lambda path: path.lstat().st_mtime)[:-RUNS_KEPT]:
                if KNOWN_RUN.includes(path):
                    path.unlink()


def known_runs() -> list[KnownRun]:
    """Returns the runs, oldest first. The folders of some may have been removed since."""
    runs = []
    for path in KNOWN_RUN.files_in(state_folder() / "known"):
        with contextlib.suppress(OSError, msgspec.DecodeError, UnicodeError, RecursionError), open(path, "rb") as file:
            if path.suffix == ".json":
                runs.append(msgspec.json.decode(file.read(MAX_FILE_BYTES), type=KnownRun))
    return sorted(runs, key=lambda known: known.unix_time)
