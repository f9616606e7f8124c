"""What can run out, as the job sees it. In a container that is not as the watcher does."""

import contextlib
import os
import re
from collections.abc import Callable, Sequence

from trainwatch.model.records import ProcessInfo, Resources, Space
from trainwatch.sensors import procfs

PROCESSES_COUNTED = 8
FOLDERS_KEPT = 6
SEARCH_EVERY = 8  # reads
NO_LIMIT_ABOVE = 1 << 60

_WHOLE_MACHINE = "/proc/vmstat"
_LIMIT_FILES = ("memory.max", "memory.limit_in_bytes")
_OOM_KILLS = re.compile(r"^oom_kill (\d+)", re.MULTILINE)


class ResourceSensor:
    def __init__(self, clean: Callable[[str], str]) -> None:
        self._clean = clean
        self._pid: int | None = None
        self._folders: dict[str, None] = {}
        self._shm: int | None = None  # kept open, since a container's goes with its last process
        self._kill_counter = _WHOLE_MACHINE
        self._memory_limit: int | None = None
        self._reads = 0

    def read(self, processes: Sequence[ProcessInfo]) -> Resources:
        pythons = [each for each in processes if each.python] or list(processes)
        if pythons and (pythons[0].pid != self._pid or self._reads % SEARCH_EVERY == 0):
            self._search(pythons[0].pid)
        self._reads += 1
        resources = Resources(spaces=self._spaces())
        counts = [_descriptors(each.pid) for each in pythons[: PROCESSES_COUNTED if self._reads % 4 == 0 else 1]]
        if known := [each for each in counts if each]:
            resources.open_files, resources.open_files_limit = max(known, key=lambda each: each[0] / each[1])
        if kills := _OOM_KILLS.search(_text(self._kill_counter)):
            resources.oom_kills, resources.oom_kills_are_ours = int(kills[1]), self._kill_counter != _WHOLE_MACHINE
        resources.memory_limit_bytes = self._memory_limit
        return resources

    def _search(self, pid: int) -> None:
        if pid != self._pid:
            self._folders = dict.fromkeys([procfs.link(f"{pid}/cwd"), procfs.environment_of(pid).get("TMPDIR", "/tmp")])
            self._pid = pid
            self._find_memory_files(pid)
        written = [each.target for each in procfs.open_files(pid) if each.writes and each.position is not None]
        self._folders = dict.fromkeys(
            [*self._folders, *map(os.path.dirname, written), *_mounts_in_cwd(pid)][:FOLDERS_KEPT]
        )
        with contextlib.suppress(OSError):
            earlier, self._shm = self._shm, os.open(f"/proc/{pid}/root/dev/shm", os.O_PATH)
            if earlier is not None:
                os.close(earlier)

    def _spaces(self) -> list[Space]:
        root = f"/proc/{self._pid}/root" if procfs.link(f"{self._pid}/root") else ""
        places: dict[str, int | str] = {} if self._shm is None else {"/dev/shm": self._shm}
        places |= {folder: root + folder for folder in self._folders if folder.startswith("/")}
        spaces: dict[tuple[int, int], Space] = {}
        for name, place in places.items():
            with contextlib.suppress(OSError):
                status = os.statvfs(place)
                free = 0 if status.f_files and not status.f_favail else status.f_bavail * status.f_frsize
                if status.f_blocks and not status.f_flag & os.ST_RDONLY:
                    space = Space(self._clean(name), free, status.f_blocks * status.f_frsize)
                    spaces.setdefault((status.f_fsid, status.f_blocks), space)
        return list(spaces.values())

    def _find_memory_files(self, pid: int) -> None:
        """Kills are counted in the job's own cgroup, but the limit may be any ancestor's."""
        folders = _memory_cgroups(pid)
        counters = [f"{folder}/{name}" for folder in folders for name in ("memory.events", "memory.oom_control")]
        self._kill_counter = next((each for each in counters if _OOM_KILLS.search(_text(each))), self._kill_counter)
        limits = [_text(f"{folder}/{name}").strip() for folder in folders for name in _LIMIT_FILES]
        self._memory_limit = min(
            (int(each) for each in limits if each.isdigit() and int(each) < NO_LIMIT_ABOVE), default=None
        )


def _mounts_in_cwd(pid: int) -> list[str]:
    """A checkpoint is open too briefly to be seen, and its folder is often a volume of its own."""
    below = procfs.link(f"{pid}/cwd") + "/"
    points = [line.split()[1] for line in procfs.read(f"{pid}/mounts").decode(errors="replace").splitlines()]
    return [each for each in points if each.startswith(below)]


def _memory_cgroups(pid: int) -> list[str]:
    """The job's own first."""
    entries = [line.split(":", 2) for line in procfs.read(f"{pid}/cgroup").decode(errors="replace").splitlines()]
    paths = {controllers: path for _, controllers, path in entries}
    base, path = (
        ("/sys/fs/cgroup/memory", paths["memory"]) if "memory" in paths else ("/sys/fs/cgroup", paths.get("", ""))
    )
    parts = path.rstrip("/").split("/")
    return [base + "/".join(parts[:depth]) for depth in range(len(parts), 0, -1)] if path else []


def _descriptors(pid: int) -> tuple[int, int] | None:
    limit = re.search(rb"Max open files +(\d+)", procfs.read(f"{pid}/limits"))
    try:
        # From Linux 6.2 on, the folder's size is the count.
        count = os.stat(f"/proc/{pid}/fd").st_size or len(os.listdir(f"/proc/{pid}/fd"))
    except OSError:
        return None
    return (count, int(limit[1])) if limit and int(limit[1]) else None


def _text(path: str) -> str:
    try:
        with open(path, "rb", buffering=0) as file:
            return file.read(1 << 15).decode()
    except OSError:
        return ""
