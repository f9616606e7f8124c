"""What a process's descriptors and threads are, and which files fill a disk."""

import contextlib
import os
import re
import time
from collections import Counter, defaultdict, deque
from collections.abc import Callable, Iterator, Sequence

from trainwatch.model.stacks import Frame, ProcessDump
from trainwatch.model.usage import SHARED_TENSORS, Group
from trainwatch.parse.user_code import place_of
from trainwatch.sensors import procfs

GROUPS_KEPT = 4
DESCRIPTORS_READ = 2000
ENTRIES_READ = 20000
DEPTH = 5

_KINDS = {"socket:": "sockets", "pipe:": "pipes", "/dev/shm/torch_": SHARED_TENSORS}


def descriptors(pid: int, clean: Callable[[str], str]) -> list[Group]:
    numbers = procfs.numbers_in(f"{pid}/fd")
    stride = len(numbers) // DESCRIPTORS_READ + 1
    targets = defaultdict(list)
    for target in filter(None, (procfs.link(f"{pid}/fd/{each}") for each in numbers[::stride])):
        kind = next((name for start, name in _KINDS.items() if target.startswith(start)), None)
        in_folder = f"files in {os.path.dirname(target)}" if target.startswith("/") else target
        targets[kind or in_folder].append("" if kind else target)
    groups = [Group(clean(name), stride * len(found), example=clean(found[-1])) for name, found in targets.items()]
    return sorted(groups, key=lambda each: -each.count)[:GROUPS_KEPT]


def threads(look: ProcessDump, clean: Callable[[str], str]) -> list[Group]:
    """Python's threads by where they are; where they are few, all threads by their names in the kernel."""
    tids = procfs.numbers_in(f"{look.pid}/task")
    places: dict[str, list[Frame]] = defaultdict(list)
    for thread in look.threads:
        if thread.key != look.pid and (place := place_of(thread.frames or ())):
            places[f"{_without_numbers(thread.name or 'unnamed')}\0{place.file}\0{place.name}"].append(place)
    if (seen := sum(map(len, places.values()))) >= min(len(tids), len(look.threads) + 16) / 2:
        groups = [
            Group(key.partition("\0")[0], len(found) * len(tids) // (seen + 1), place=found[-1])
            for key, found in places.items()
        ]
    else:
        names = (
            procfs.read(f"{look.pid}/task/{each}/comm").decode(errors="replace") for each in tids[:DESCRIPTORS_READ]
        )
        groups = [Group(clean(name), count) for name, count in Counter(map(_without_numbers, names)).items()]
    return sorted(groups, key=lambda each: -each.count)[:GROUPS_KEPT]


def new_files(root: str, space: str, folders: Sequence[str], age_s: float, clean: Callable[[str], str]) -> list[Group]:
    """By folder, those written in the last `age_s`. Only the job's own folders are read, and only so far."""
    found = defaultdict(list)
    since = time.time() - age_s
    for folder, name, status in _files(root, space, folders):
        if status.st_mtime >= since:
            # Numbered folders are one series, as checkpoint-500 and checkpoint-1000 are.
            series = re.sub(r"(?<=/)([^/]*?)\d[^/]*$", r"\1*", folder) if folder not in folders else folder
            found[series].append((status.st_blocks * 512, status.st_mtime, f"{folder}/{name}"))
    groups = []
    for folder, files in found.items():
        largest = max(size for size, _, _ in files)
        example = max((each for each in files if each[0] >= largest / 2), key=lambda each: each[1])[2]
        groups.append(Group(clean(folder), len(files), sum(size for size, _, _ in files), clean(example)))
    return sorted(groups, key=lambda each: -each.size_bytes - 4096 * each.count)[:GROUPS_KEPT]


def _files(root: str, space: str, folders: Sequence[str]) -> Iterator[tuple[str, str, os.stat_result]]:
    device, left = os.stat(root + space).st_dev, ENTRIES_READ
    waiting, seen = deque((each, 0) for each in [space, *folders]), set()
    while waiting and left > 0:
        folder, depth = waiting.popleft()
        with contextlib.suppress(OSError):
            status = os.stat(root + folder)
            if status.st_dev != device or status.st_ino in seen:
                continue
            seen.add(status.st_ino)
            with os.scandir(root + folder) as entries:
                for entry, _ in zip(entries, range(ENTRIES_READ // 4), strict=False):
                    left -= 1
                    if not entry.is_dir(follow_symlinks=False):
                        yield folder, entry.name, os.lstat(entry.path)  # entry.stat() may hang with the GIL
                    elif depth < DEPTH and not entry.name.startswith("."):
                        waiting.append((f"{folder}/{entry.name}", depth + 1))


def _without_numbers(name: str) -> str:
    return re.sub(r"\d+", "N", name.strip())
