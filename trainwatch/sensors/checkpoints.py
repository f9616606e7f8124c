"""Searches the job's folders for the checkpoints that it has written. It reads names and times, and opens no file."""

import contextlib
import heapq
import itertools
import math
import os
import stat
import time
from collections.abc import Iterator, Sequence
from pathlib import PurePosixPath
from typing import NamedTuple

from msgspec.structs import replace

from trainwatch.ecosystem import checkpoints as names
from trainwatch.model.effects import FindCheckpoints
from trainwatch.model.records import Checkpoints, SavedCheckpoint
from trainwatch.sensors import procfs
from trainwatch.sensors.watched_job import WatchedJob

# A job's folder may hold a dataset of a million files, on a file server.
SEARCH_WITHIN_S = 1.5
MAX_ENTRIES = 50_000
MAX_ENTRIES_PER_FOLDER = 5000
MAX_DEPTH = 7  # Hydra and Lightning together write to outputs/DATE/TIME/logs/NAME/VERSION/checkpoints.
# These bound the record. The first is more than one, so that the engine may move the time without a new search.
EARLIER_KEPT = 20
LATER_KEPT = 100
# A routine search runs beside a healthy job, and its last one delays the exit.
ROUTINE_WITHIN_S = 0.2
ROUTINE_KEPT = 8  # The newest may be those of other jobs in the same folder.
# Routine searches of all folders take this share of the time. Those between list only where checkpoints were found.
ROUTINE_SHARE = 0.0002
ENTRIES_BETWEEN = 500

_FOLDERS_OF_EVERYBODY = frozenset({"/", "/tmp", "/var/tmp", "/dev", "/dev/shm"})


class _Limits(NamedTuple):
    within_s: float
    entries: int | None = None
    exempt: Sequence[str] = ()  # These folders are listed as in a full search, and use up none of the entries.


_THOROUGH = _Limits(SEARCH_WITHIN_S)


class _Folder(NamedTuple):
    """A folder that waits to be listed. The fields are in the order that decides which comes first."""

    is_unlikely: bool
    depth: int
    latest_first: list[int]  # These are the numbers in its name, negated. A search may end before the earliest steps.
    path: str


class CheckpointSearch:
    def __init__(self, job: WatchedJob) -> None:
        self._job = job
        # These are remembered, since the last search comes when the job's processes are gone.
        self._began_at = math.inf
        self._cwds: list[str] = []
        self._folders_with_checkpoints: list[str] = []
        self._full_search_at = 0.0

    def answer(self, request: FindCheckpoints) -> Checkpoints:
        job, root = self._job, self._job.folders.root
        living = job.tree.living
        self._began_at = min(self._began_at, request.since, *(_unix_time(each.start_ticks) for each in living))
        cwds = [*self._cwds, request.cwd, *(procfs.link(f"{each.pid}/cwd") for each in living if each.python)]
        self._cwds = [cwd for cwd in dict.fromkeys(cwds) if cwd.startswith("/")]
        named = [os.path.join(cwd, word) for word in request.named for cwd in self._cwds]
        written_to = [path for path in job.folders.paths if path != os.environ.get("TMPDIR")]
        if request.is_routine:
            answer = self._routine_search(root, [*named, *written_to], request.is_last)
        else:
            answer = search(root, self._cwds, [*named, *written_to], self._began_at, request.good_until)
        answer.found = [replace(each, path=job.redactor.text(each.path)) for each in answer.found]
        return answer

    def _routine_search(self, root: str, named: Sequence[str], is_last: bool) -> Checkpoints:
        began_cpu_s = time.thread_time()
        if is_last or time.monotonic() >= self._full_search_at:
            answer = search(root, self._cwds, named, self._began_at, None, _Limits(ROUTINE_WITHIN_S))
            self._full_search_at = time.monotonic() + (time.thread_time() - began_cpu_s) / ROUTINE_SHARE
        else:
            printed = [path for path in named if names.is_likely_place(path)]
            limits = _Limits(ROUTINE_WITHIN_S, ENTRIES_BETWEEN, exempt=self._folders_with_checkpoints)
            answer = search(root, self._cwds, [*self._folders_with_checkpoints, *printed], self._began_at, None, limits)
        answer.found = answer.found[-ROUTINE_KEPT:]
        if answer.found:
            self._folders_with_checkpoints = list({os.path.dirname(each.path) for each in answer.found})
        return answer


def search(
    root: str,
    cwds: Sequence[str],
    named: Sequence[str],
    since: float,
    good_until: float | None,
    limits: _Limits = _THOROUGH,
) -> Checkpoints:
    """Returns what was written after `since`, below the job's working folders and the paths that it has named."""
    own = [folder for folder in _folders_of(root, named) if not any(_is_in(cwd, folder) for cwd in cwds)]
    walk = _Walk(root, [*own, *(cwd for cwd in cwds if cwd != "/")], limits)
    times: dict[str, list[float]] = {}
    sizes: dict[str, int] = {}
    for file, status in walk.files_of_weights():
        if status.st_mtime >= since:
            path = names.checkpoint_of(file)
            times.setdefault(path, []).append(status.st_mtime)
            sizes[path] = max(sizes.get(path, 0), status.st_size)
    # Other jobs may have been started in the same folder, so the folders that this one has named are trusted more.
    paths = [path for path in times if any(_is_in(path, folder) for folder in own)]
    paths = [*paths, *(path for path in times if os.path.dirname(path) in cwds)] if paths else list(times)
    found = [SavedCheckpoint(path, min(times[path]), max(times[path]), sizes[path]) for path in set(paths)]
    found.sort(key=lambda each: (each.written_at, each.path))
    earlier = [each for each in found if good_until is not None and each.written_at <= good_until]
    later = found[len(earlier) :]
    return Checkpoints(
        [*earlier[-EARLIER_KEPT:], *later[-LATER_KEPT:]],
        is_partial=walk.is_partial or len(later) > LATER_KEPT,
        may_be_of_other_jobs=_lie_side_by_side({os.path.dirname(path) for path in paths}),
    )


def _folders_of(root: str, paths: Sequence[str]) -> list[str]:
    """Returns each path that is a folder, and the folder of each checkpoint. That may have been deleted since."""
    folders = []
    for path in dict.fromkeys(map(os.path.normpath, paths)):
        parent, name = os.path.split(path)
        if os.path.isdir(root + path):
            folders.append(path)
        # The output may name only the latest of many, and Orbax names each by its bare step.
        if name.isdigit() or names.is_folder_of_one_step(name) or names.holds_weights(os.path.basename(parent), name):
            folders.append(parent)
    return [folder for folder in dict.fromkeys(folders) if folder not in _FOLDERS_OF_EVERYBODY]


class _Walk:
    """Lists the likely folders first, and stops when its time or its entries are used up."""

    def __init__(self, root: str, folders: Sequence[str], limits: _Limits) -> None:
        self.is_partial = False
        self._root = root
        self._entries_per_folder = limits.entries or MAX_ENTRIES_PER_FOLDER
        self._exempt = limits.exempt
        self._waiting = sorted(_Folder(False, 0, [], folder) for folder in folders)
        self._seen: set[tuple[int, int]] = set()
        self._entries_left = limits.entries or MAX_ENTRIES
        self._deadline = time.monotonic() + limits.within_s

    def files_of_weights(self) -> Iterator[tuple[str, os.stat_result]]:
        while self._waiting and self._may_go_on():
            with contextlib.suppress(OSError):  # The folder is gone, or is somebody else's.
                yield from self._files_in(heapq.heappop(self._waiting))

    def _may_go_on(self) -> bool:
        may_go_on = self._entries_left > 0 and time.monotonic() < self._deadline
        self.is_partial |= not may_go_on
        return may_go_on

    def _files_in(self, folder: _Folder) -> Iterator[tuple[str, os.stat_result]]:
        entries = self._list(folder)
        is_one_checkpoint = any(entry.name in names.FOLDER_MARKS for entry in entries)
        for entry in entries:
            path = f"{folder.path}/{entry.name}"
            if entry.is_dir(follow_symlinks=False) or (entry.is_symlink() and names.is_likely_place(entry.name)):
                if not is_one_checkpoint and folder.depth < MAX_DEPTH and names.is_worth_searching(entry.name):
                    is_unlikely = not names.is_likely_place(entry.name) and (folder.is_unlikely or folder.depth == 0)
                    latest_first = [-number for number in names.numbers_of(entry.name)]
                    heapq.heappush(self._waiting, _Folder(is_unlikely, folder.depth + 1, latest_first, path))
            elif names.holds_weights(os.path.basename(folder.path), entry.name) and self._may_go_on():
                with contextlib.suppress(OSError):
                    status = os.lstat(self._root + path)  # entry.stat() may hang holding the GIL.
                    if stat.S_ISREG(status.st_mode) and status.st_size:
                        yield path, status

    def _list(self, folder: _Folder) -> list[os.DirEntry[str]]:
        status = os.stat(self._root + folder.path)
        if (status.st_dev, status.st_ino) in self._seen:
            return []
        self._seen.add((status.st_dev, status.st_ino))
        is_exempt = folder.path in self._exempt
        most = MAX_ENTRIES_PER_FOLDER if is_exempt else self._entries_per_folder
        with os.scandir(self._root + folder.path) as listing:
            entries = list(itertools.islice(listing, most))
        self._entries_left -= 0 if is_exempt else len(entries)
        self.is_partial |= len(entries) == most and not folder.is_unlikely
        return entries


def _is_in(path: str, folder: str) -> bool:
    return PurePosixPath(path).is_relative_to(folder)


def _lie_side_by_side(folders: set[str]) -> bool:
    outer_first = sorted(folders, key=len)
    return not all(_is_in(inner, outer) for outer, inner in itertools.pairwise(outer_first))


def _unix_time(start_ticks: int) -> float:
    return time.time() - time.clock_gettime(time.CLOCK_BOOTTIME) + start_ticks / os.sysconf("SC_CLK_TCK")
