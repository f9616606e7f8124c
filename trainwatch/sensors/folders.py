"""Finds the folders that the job writes to, and the free space on their file systems."""

import contextlib
import os
import re
from collections.abc import Callable, Sequence
from itertools import pairwise

from trainwatch.model.records import ProcessInfo, Space
from trainwatch.model.stacks import EndpointKind
from trainwatch.sensors import procfs

# Each folder costs one statvfs call at every sample, which on NFS goes to the server.
FOLDERS_ALWAYS_KEPT = 12  # Beyond these, a folder is kept only if it is the first on its file system.
MAX_FOLDERS = 32
MAX_FOLDERS_FROM_COMMAND = 4

_NAMES_AN_OUTPUT = re.compile(r"(?i)out|save|ckpt|checkpoint|log|work|result|cache")


class JobFolders:
    """Keeps the job's output folders, with paths as the job's main process sees them."""

    def __init__(self) -> None:
        self.pid: int | None = None
        self._paths: list[str] = []
        self._shm_fd: int | None = None  # It stays open, because a container's /dev/shm goes with its last process.

    @property
    def root(self) -> str:
        """Returns the prefix that makes one of the job's paths valid for the watcher."""
        return f"/proc/{self.pid}/root" if procfs.link(f"{self.pid}/root") else ""

    @property
    def paths(self) -> list[str]:
        return [path for path in self._paths if path.startswith("/")]

    def search(self, main: ProcessInfo, writers: Sequence[ProcessInfo]) -> None:
        """Adds the folders that `main` names or has mounted, and those in which `writers` have files open."""
        cwd = procfs.link(f"{main.pid}/cwd")
        if main.pid != self.pid:
            named = [os.path.join(cwd, path) for path in _outputs_in(main.command)]
            temporary = procfs.environment_of(main.pid).get("TMPDIR", "/tmp")
            self._paths = list(dict.fromkeys([cwd, temporary, *named[:MAX_FOLDERS_FROM_COMMAND]]))
            self.pid = main.pid
        files = [file for process in writers for file in procfs.open_files(process.pid, only_on_disk=True)]
        written = [file.target for file in files if file.writes and file.endpoint.kind is EndpointKind.FILE]
        self._add([*_mounts_below(main.pid, cwd), *map(os.path.dirname, written)])
        with contextlib.suppress(OSError):
            previous_fd = self._shm_fd
            self._shm_fd = os.open(f"/proc/{main.pid}/root/dev/shm", os.O_PATH)
            if previous_fd is not None:
                os.close(previous_fd)

    def spaces(self, clean: Callable[[str], str]) -> list[Space]:
        """Returns the free space of each writable file system, under the name of its first folder."""
        root = self.root
        places: dict[str, int | str] = {} if self._shm_fd is None else {"/dev/shm": self._shm_fd}
        places |= {path: root + path for path in self.paths if path not in places}
        spaces: dict[tuple[int, int], Space] = {}
        for name, place in places.items():
            with contextlib.suppress(OSError):
                status = os.statvfs(place)
                file_system = (status.f_fsid, status.f_blocks)
                is_writable = status.f_blocks and not status.f_flag & os.ST_RDONLY
                if is_writable and file_system not in spaces:
                    free, total = status.f_bavail * status.f_frsize, status.f_blocks * status.f_frsize
                    spaces[file_system] = Space(clean(name), free, total, status.f_favail, status.f_files)
        return list(spaces.values())

    def _add(self, new_paths: Sequence[str]) -> None:
        """Adds folders, so that one log folder for each rank cannot crowd out the volume with the checkpoints."""
        paths = list(dict.fromkeys([*self._paths, *new_paths]))
        if len(paths) > FOLDERS_ALWAYS_KEPT:
            first_on_device: dict[int | None, str] = {}
            for path in paths:
                first_on_device.setdefault(self._device_of(path), path)
            paths = [*paths[:FOLDERS_ALWAYS_KEPT], *first_on_device.values()]
        self._paths = list(dict.fromkeys(paths))[:MAX_FOLDERS]

    def _device_of(self, path: str) -> int | None:
        try:
            return os.stat(self.root + path).st_dev
        except OSError:
            return None


def _outputs_in(command: Sequence[str]) -> list[str]:
    """Returns the arguments that look like output folders, because a checkpoint is open too briefly to be seen."""
    pairs = [*pairwise(command[1:]), *(word.partition("=")[::2] for word in command[1:])]
    return [value for name, value in pairs if _NAMES_AN_OUTPUT.search(name) and "/" in value and "=" not in value]


def _mounts_below(pid: int, folder: str) -> list[str]:
    points = [line.split()[1] for line in procfs.read(f"{pid}/mounts").decode(errors="replace").splitlines()]
    return [point for point in points if point.startswith(f"{folder}/")]
