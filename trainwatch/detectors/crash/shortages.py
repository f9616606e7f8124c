"""Finds in the last measurements what the job had run out of: file descriptors, disk space or shared memory."""

import re
from typing import NamedTuple

from trainwatch.history.gauges import SHM
from trainwatch.history.history import History
from trainwatch.model import words
from trainwatch.model.kinds import CrashCause
from trainwatch.model.records import Space

# The last measurement comes a little before or after the failure, so "full" leaves some room. More room would blame a
# shortage for errors that have nothing to do with it.
FULL_BELOW_BYTES = 1 << 20
SPARE_DESCRIPTORS_SHARE = 0.05
# An allocation that fails in /dev/shm is released at once, so more is free there afterwards.
SHM_FULL_BELOW_SHARE = 0.1

_WORD = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])")
_FILE_WORDS = {"os", "io", "file", "files", "database"}
_WRITING_WORDS = _FILE_WORDS | set("write writes writer writing written imwrite save saved saving flush".split())
_OPENING_WORDS = _FILE_WORDS | set("open opened opening read reading imread socket pipe".split())
_HAS_OWN_REASON = re.compile(
    r"(?:FileNotFound|FileExists|Permission|IsADirectory|NotADirectory|Key|Value|Type|Name|Attribute|Assertion)Error"
)


class Shortage(NamedTuple):
    cause: CrashCause
    evidence: str


def shortage_behind(history: History, error: str) -> Shortage | None:
    """Returns a shortage that would explain an error which says only that a file could not be opened or written."""
    if _HAS_OWN_REASON.match(error):
        return None
    # Whole words are compared, so that "thread" is not "read", and "profile" is not "file".
    error_words = {word.lower() for word in _WORD.findall(error.replace("I/O", "IO"))}
    if error_words & _OPENING_WORDS and (shortage := out_of_descriptors(history) or _nearing_descriptor_limit(history)):
        return shortage
    return out_of_space(history, suspects_shm=False) if error_words & _WRITING_WORDS else None


def out_of_descriptors(history: History) -> Shortage | None:
    counts = [(reading.open_files, reading.open_files_limit) for reading in history.resources]
    # The usage covers every process, while each reading of the resources covers only a few.
    if usage := history.gauges.latest:
        counts += [(process.files, process.files_limit) for process in usage.processes]
    for open_files, limit in counts:
        if open_files and limit and _is_at_limit(open_files, limit):
            return Shortage("fd_limit", f"At the last check, a process had {open_files} of at most {limit} files open.")
    return None


def _nearing_descriptor_limit(history: History) -> Shortage | None:
    """Finds a leak so fast that it reached the limit between two checks."""
    checks = [(reading.open_files, reading.open_files_limit) for reading in history.resources if reading.open_files]
    # A check may catch the job after it has closed its files on its way out.
    while len(checks) > 1 and checks[-1][0] < checks[-2][0]:
        checks.pop()
    if len(checks) < 3:
        return None
    (first, _), (second, _), (last, limit) = checks[-3:]
    # The smaller of two rises counts, because a single jump may only mean that another process was checked.
    if limit and _is_at_limit(last + min(second - first, last - second), limit):
        rise = f"rose from {first} to {last}, of at most {limit}"
        return Shortage("fd_limit", f"Just before the error, the open files of a process {rise}.")
    return None


def _is_at_limit(open_files: int, limit: int) -> bool:
    return open_files >= (1 - SPARE_DESCRIPTORS_SHARE) * limit


def out_of_space(history: History, suspects_shm: bool) -> Shortage | None:
    """Returns the shortage on the fullest file system. If /dev/shm is the suspect, nearly full is enough there."""
    for space in fullest_spaces(history):
        is_shm = space.path == SHM
        cause: CrashCause = "shm_full" if is_shm else "disk_full"
        if space.total_inodes and not space.free_inodes:
            return Shortage(cause, f"{space.path} had no inodes left, because it holds too many files.")
        is_nearly_full = is_shm and suspects_shm and space.free_bytes < SHM_FULL_BELOW_SHARE * space.total_bytes
        if is_nearly_full or space.free_bytes < FULL_BELOW_BYTES:
            free, total = words.size(space.free_bytes), words.size(space.total_bytes)
            return Shortage(cause, f"{space.path} had only {free} free, out of {total}.")
    return None


def fullest_spaces(history: History) -> list[Space]:
    """Returns each file system at its fullest in the last measurements. The one with the least free space is first."""
    spaces = [space for reading in history.resources for space in reading.spaces]
    emptiest_first = sorted(spaces, key=lambda space: -space.free_bytes)
    fullest_by_path = {space.path: space for space in emptiest_first}
    return sorted(fullest_by_path.values(), key=lambda space: space.free_bytes)
