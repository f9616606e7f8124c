"""Decides whether a file system that fills up concerns the job, and whether the next checkpoint will fit."""

import re

from trainwatch.detectors.growth.symptoms import Growth
from trainwatch.history.bursts import Burst
from trainwatch.history.gauges import SHM, Gauge, GaugeName
from trainwatch.history.history import History
from trainwatch.model.kinds import ResourceCause
from trainwatch.model.usage import Group

# These values are our choices.
# A disk that other programs fill is reported only within this share of `growth.disk_horizon`, since many are shared.
HORIZON_SHARE_IF_OTHERS_FILL = 1 / 12
# A folder explains the growth if its new files make up this share of it.
SMALLEST_SHARE_IN_FOLDER = 0.25
# Only so many files are listed, so these amounts are enough however large the growth is.
ENOUGH_IN_FOLDER_BYTES = 10**9
ENOUGH_IN_FOLDER_FILES = 2000
# A job may delete the old checkpoint after it has written the new one, so it gets this share of `growth.hold`.
HOLD_SHARE_TO_DELETE = 1 / 6
# Two sizes are alike if they differ by less than this factor.
ALIKE_WITHIN_FACTOR = 2


def cause_of(gauge: Gauge) -> ResourceCause:
    return "shm" if gauge.path == SHM else "disk"


def concerns_the_job(history: History, growth: Growth, folders: list[Group]) -> bool:
    """Decides whether the job causes the growth, or will very soon suffer from it."""
    if growth.is_own:
        return True
    # Any program may have written what is new in /dev/shm.
    if growth.gauge.path != SHM and filled_folder(growth, folders):
        return True
    return growth.left_s <= HORIZON_SHARE_IF_OTHERS_FILL * history.settings.growth.disk_horizon_s


def filled_folder(growth: Growth, folders: list[Group]) -> Group | None:
    """Returns the folder whose new files explain the growth."""
    counts_files = growth.gauge.name is GaugeName.INODES

    def amount(folder: Group) -> int:
        return folder.count if counts_files else folder.size_bytes

    fullest = max(folders, key=amount, default=None)
    enough = ENOUGH_IN_FOLDER_FILES if counts_files else ENOUGH_IN_FOLDER_BYTES
    needed = min(SMALLEST_SHARE_IN_FOLDER * growth.trend.rise, enough)
    return fullest if fullest and amount(fullest) >= needed else None


def write_that_will_not_fit(history: History, path: str) -> Burst | None:
    """Returns the last large write, if there is no room for another of its size."""
    bursts, gauge = history.gauges.bursts[path], history.gauges.get(GaugeName.DISK_SPACE, path)
    if gauge is None or not bursts.ended or bursts.size_so_far:
        return None
    last = bursts.ended[-1]
    had_time_to_delete = history.now - last.ended_at >= HOLD_SHARE_TO_DELETE * history.settings.growth.hold_s
    return last if had_time_to_delete and gauge.room < last.size_bytes else None


def folder_of_series(history: History, path: str, write: Burst, folders: list[Group]) -> Group | None:
    """Returns the folder that the write went to, if the next write will probably add a file and not replace one.

    The signs are an earlier write of a similar size, or a number in the file's name.
    """
    folder = next((folder for folder in folders if folder.size_bytes >= write.size_bytes / ALIKE_WITHIN_FACTOR), None)
    if folder is None:
        return None
    ratios = [burst.size_bytes / write.size_bytes for burst in history.gauges.bursts[path].ended]
    similar_writes = [ratio for ratio in ratios if 1 / ALIKE_WITHIN_FACTOR < ratio < ALIKE_WITHIN_FACTOR]
    file_name = folder.example.removeprefix(folder.name.rstrip("*"))
    return folder if len(similar_writes) > 1 or re.search(r"\d", file_name) else None
