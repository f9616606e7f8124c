"""Finds the runs in a folder, and removes one: its own files, and the folders that are empty after that."""

import contextlib
import errno
import os
from pathlib import Path

from trainwatch.store import ownership
from trainwatch.store.folder import RUNS
from trainwatch.store.ownership import Sort, entries_of
from trainwatch.store.recording import recordings_in


def runs_in(folder: Path) -> list[Path]:
    return [each for each in entries_of(folder) if recordings_in(each) and not each.is_symlink()]


def last_written_at(run: Path) -> float:
    """By the recording, which is written for as long as the job is watched. The user's files do not count."""
    times = [0.0]
    for path in (each for recording in recordings_in(run) for each in entries_of(recording)):
        if any(sort.name.fullmatch(path.name) for sort in ownership.IN_A_RECORDING):
            with contextlib.suppress(FileNotFoundError):  # a draft of a run that goes on
                times.append(path.stat().st_mtime)
    return max(times)


def remove_run(run: Path) -> bool:
    """Whether anything was removed. Raises OSError. No link is followed: what it leads to may serve other runs too."""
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
    is_in_default_folder = run.parent.absolute().name == RUNS.name  # anywhere else, such a link is the user's
    if is_in_default_folder and latest.is_symlink() and os.readlink(latest) == run.name:
        latest.unlink()
    return bool(files)


def _folders_in(folder: Path) -> list[Path]:
    entries = [] if folder.is_symlink() else entries_of(folder)
    return [each for each in entries if each.is_dir() and not each.is_symlink()]


def _own_files(folder: Path, *sorts: Sort) -> list[Path]:
    return [
        path
        for path in ([] if folder.is_symlink() else entries_of(folder))
        for sort in sorts
        if sort.name.fullmatch(path.name) and not path.is_symlink() and (sort.includes(path) or _is_blank(path))
    ]


def _is_blank(path: Path) -> bool:
    """There was no room to write it, or no need yet. A file that is renamed into place is never left so."""
    return path.suffix != ".json" and path.is_file() and path.stat().st_size == 0


def _remove_if_empty(folder: Path) -> None:
    try:
        folder.rmdir()
    except OSError as error:
        if error.errno not in (errno.ENOTEMPTY, errno.EEXIST, errno.ENOENT, errno.ENOTDIR):
            raise
