"""What can run out, as the job sees it. In a container that is not as the watcher does."""

import contextlib
import math
import os
import re
from collections.abc import Callable, Sequence
from itertools import pairwise

from trainwatch.model.records import ProcessInfo, Resources, Space
from trainwatch.sensors import procfs
from trainwatch.sensors.cgroups import Cgroups

PROCESSES_COUNTED = 8
FOLDERS_KEPT = 12  # Beyond these, only a folder on yet another file system is kept.
MOST_FOLDERS = 32
SEARCHES_IN_A_ROUND = 16
SEARCH_EVERY = 8  # reads
LIMITS_EVERY = 16

_OOM_KILLS = re.compile(rb"^oom_kill (\d+)", re.MULTILINE)
_NAMES_AN_OUTPUT = re.compile(r"(?i)out|save|ckpt|checkpoint|log|work|result|cache")


class ResourceSensor:
    def __init__(self, clean: Callable[[str], str]) -> None:
        self.cgroups: Cgroups | None = None
        self._clean = clean
        self._pid: int | None = None
        self._folders: dict[str, None] = {}
        self._shm: int | None = None  # kept open, since a container's goes with its last process
        self._counts_kills = False
        self._reads = 0

    @property
    def root(self) -> str:
        """What to put before a path of the job's."""
        return f"/proc/{self._pid}/root" if procfs.link(f"{self._pid}/root") else ""

    @property
    def folders(self) -> list[str]:
        return [each for each in self._folders if each.startswith("/")]

    def read(self, processes: Sequence[ProcessInfo]) -> Resources:
        pythons = [each for each in processes if each.python] or list(processes)
        if pythons and (pythons[0].pid != self._pid or self._reads % LIMITS_EVERY == 0):
            self._find_limits(pythons[0].pid)
        if pythons and (pythons[0].pid != self._pid or self._reads % SEARCH_EVERY == 0):
            self._search(pythons)
        self._reads += 1
        resources = Resources(spaces=self._spaces())
        others = _in_turn(pythons[1:], self._reads // 4, PROCESSES_COUNTED - 1) if self._reads % 4 == 0 else []
        counted = [*pythons[:1], *others]
        counts = [(procfs.count_descriptors(each.pid), procfs.limit(each.pid, b"open files")) for each in counted]
        if known := [(count, limit) for count, limit in counts if count and limit]:
            resources.open_files, resources.open_files_limit = max(known, key=lambda each: each[0] / each[1])
        if self.cgroups:
            resources.memory_limit_bytes = self.cgroups.memory_limit_bytes
        if self.cgroups and self._counts_kills:
            resources.oom_kills, resources.oom_kills_are_ours = self.cgroups.oom_kills(), True
        elif kills := _OOM_KILLS.search(procfs.read("vmstat")):
            resources.oom_kills = int(kills[1])
        return resources

    def _find_limits(self, pid: int) -> None:
        cgroups = Cgroups(pid)
        if cgroups.memory or self.cgroups is None:  # a process that has just ended has none
            self.cgroups, self._counts_kills = cgroups, cgroups.oom_kills() is not None

    def _search(self, pythons: Sequence[ProcessInfo]) -> None:
        pid = pythons[0].pid
        cwd = procfs.link(f"{pid}/cwd")
        if pid != self._pid:
            named = [os.path.join(cwd, each) for each in _outputs_in(pythons[0].command)]
            self._folders = dict.fromkeys([cwd, procfs.environment_of(pid).get("TMPDIR", "/tmp"), *named[:4]])
            self._pid = pid
        searched = _in_turn(pythons, self._reads // SEARCH_EVERY, math.ceil(len(pythons) / SEARCHES_IN_A_ROUND))
        files = [file for each in searched for file in procfs.open_files(each.pid)]
        written = [each.target for each in files if each.writes and each.position is not None]
        self._keep([*_mounts_in(pid, cwd), *map(os.path.dirname, written)])
        with contextlib.suppress(OSError):
            earlier, self._shm = self._shm, os.open(f"/proc/{pid}/root/dev/shm", os.O_PATH)
            if earlier is not None:
                os.close(earlier)

    def _keep(self, found: Sequence[str]) -> None:
        """Each rank may log to a folder of its own. Those must not crowd out the volume with the checkpoints."""
        folders = list(dict.fromkeys([*self._folders, *found]))
        if len(folders) > FOLDERS_KEPT:
            first_on_device: dict[int | None, str] = {}
            for folder in folders:
                first_on_device.setdefault(self._device_of(folder), folder)
            folders = [*folders[:FOLDERS_KEPT], *first_on_device.values()]
        self._folders = dict.fromkeys(list(dict.fromkeys(folders))[:MOST_FOLDERS])

    def _device_of(self, folder: str) -> int | None:
        try:
            return os.stat(self.root + folder).st_dev
        except OSError:
            return None

    def _spaces(self) -> list[Space]:
        root = self.root
        places: dict[str, int | str] = {} if self._shm is None else {"/dev/shm": self._shm}
        places |= {folder: root + folder for folder in self.folders if folder not in places}
        spaces: dict[tuple[int, int], Space] = {}
        for name, place in places.items():
            with contextlib.suppress(OSError):
                status = os.statvfs(place)
                key = (status.f_fsid, status.f_blocks)
                if status.f_blocks and not status.f_flag & os.ST_RDONLY and key not in spaces:
                    free, total = status.f_bavail * status.f_frsize, status.f_blocks * status.f_frsize
                    spaces[key] = Space(self._clean(name), free, total, status.f_favail, status.f_files)
        return list(spaces.values())


def _in_turn(processes: Sequence[ProcessInfo], turn: int, count: int) -> list[ProcessInfo]:
    return [processes[(turn * count + offset) % len(processes)] for offset in range(min(count, len(processes)))]


def _outputs_in(command: Sequence[str]) -> list[str]:
    """A checkpoint is open too briefly to be seen, but its folder is often an argument, or a volume of its own."""
    pairs = [*pairwise(command[1:]), *(each.partition("=")[::2] for each in command[1:])]
    return [value for name, value in pairs if _NAMES_AN_OUTPUT.search(name) and "/" in value and "=" not in value]


def _mounts_in(pid: int, folder: str) -> list[str]:
    points = [line.split()[1] for line in procfs.read(f"{pid}/mounts").decode(errors="replace").splitlines()]
    return [each for each in points if each.startswith(f"{folder}/")]
