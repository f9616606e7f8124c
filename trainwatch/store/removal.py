"""Finds the runs in a folder, and removes one: its own files, and the folders that are empty after that."""

import contextlib
import errno
import os
from pathlib import Path

from trainwatch.store import ownership
from trainwatch.store.folder import RUNS
from trainwatch.store.ownership import FileType, entries_of
from trainwatch.store.recording import recordings_in


def runs_in(folder: Path) -> list[Path]:
    return [run for run in entries_of(folder) if recordings_in(run) and not run.is_symlink()]


def last_written_at(run: Path) -> float:
    """Returns the Unix time of the last write to the run's recording. The user's files do not count."""
    times = [0.0]
    for recording in recordings_in(run):
        for path in entries_of(recording):
            if any(file_type.name.fullmatch(path.name) for file_type in ownership.IN_A_RECORDING):
                with contextlib.suppress(FileNotFoundError):  # A running watcher has just renamed its draft.
                    times.append(path.stat().st_mtime)
    return max(times)


def remove_run(run: Path) -> bool:
    """Removes the run's own files, and returns whether there were any. Raises OSError.

    No link is followed, since what it leads to may serve other runs too.
    """
    files = _own_files(run, ownership.REQUEST) + _own_files(run / "incidents", ownership.INCIDENT)
    folders = []
    for job in _folders_in(run / "peers"):
        if ownership.PEER_FILE.files_in(job):
            files += _own_files(job, ownership.PEER_FILE)
            folders += [job, job.parent]
    # These go last, so that a removal which fails half way leaves what is still known as a run.
    for recording in set(_folders_in(run / "recording")).intersection(recordings_in(run)):
        files += _own_files(recording, *ownership.IN_A_RECORDING)
        folders.append(recording)
    for path in files:
        path.unlink(missing_ok=True)
    for folder in [*folders, run / "incidents", run / "recording", run]:
        _remove_if_empty(folder)
    latest = run.parent / "latest"
    is_in_default_folder = run.parent.absolute().name == RUNS.name  # Anywhere else, such a link is the user's.
    if is_in_default_folder and latest.is_symlink() and os.readlink(latest) == run.name:
        latest.unlink()
    return bool(files)


def _entries_without_links(folder: Path) -> list[Path]:
    if folder.is_symlink():
        return []
    return [path for path in entries_of(folder) if not path.is_symlink()]


def _folders_in(folder: Path) -> list[Path]:
    return [path for path in _entries_without_links(folder) if path.is_dir()]


def _own_files(folder: Path, *file_types: FileType) -> list[Path]:
    return [
        path
        for path in _entries_without_links(folder)
        for file_type in file_types
        if file_type.name.fullmatch(path.name) and (file_type.includes(path) or _is_blank(path))
    ]


def _is_blank(path: Path) -> bool:
    """Decides whether this is a file that we made and then left empty, for lack of room or of anything to write.

    A .json file is renamed into place, and so is never left empty.
    """
    return path.suffix != ".json" and path.is_file() and path.stat().st_size == 0


def _remove_if_empty(folder: Path) -> None:
    try:
        folder.rmdir()
    except OSError as error:
        if error.errno not in (errno.ENOTEMPTY, errno.EEXIST, errno.ENOENT, errno.ENOTDIR):
            raise
