"""The sensor for the job's Python, packages and git commit. It only reads files, and never runs or imports any."""

import glob
import math
import os
import re
import shutil
import zlib
from collections.abc import Iterator
from pathlib import Path

from trainwatch.ecosystem.gpus import nvidia
from trainwatch.ecosystem.packages import reported_packages
from trainwatch.model.records import Context
from trainwatch.sensors import imports, procfs
from trainwatch.sensors.files import read_text_file
from trainwatch.sensors.packages import SITE_PACKAGES
from trainwatch.sensors.sensor import Sensor
from trainwatch.sensors.watched_job import WatchedJob

NAMED_FILES_DIGESTED = 8  # Version 0.1 used this number, and its digests must stay comparable.


class ContextSensor(Sensor):
    """Describes the job's first Python, and does so once more when a framework has been loaded."""

    name = "context"

    def __init__(self, job: WatchedJob) -> None:
        super().__init__(job)
        self._has_read = self._has_read_framework = False

    @property
    def is_active(self) -> bool:
        return not self._has_read_framework

    def read(self, sample_number: int) -> Iterator[Context]:
        pythons = [process for process in self._job.tree.living if process.python]
        with_framework = [process for process in pythons if process.framework]
        candidates = with_framework if with_framework or self._has_read else pythons
        if candidates and self.is_active:
            self._has_read = True
            self._has_read_framework = bool(with_framework)
            yield self._describe(candidates[0].pid)

    def _describe(self, pid: int) -> Context:
        cwd, command, environment = procfs.link(f"{pid}/cwd"), procfs.command_of(pid), procfs.environment_of(pid)
        maps = procfs.read(f"{pid}/maps").decode(errors="replace")
        program = _program_path(command, cwd, environment.get("PATH"))
        prefix = os.path.dirname(os.path.dirname(program))
        python_path = [os.path.join(cwd, folder) for folder in environment.get("PYTHONPATH", "").split(":") if folder]
        beside_program = glob.glob(f"{glob.escape(prefix)}/lib/python3*/*-packages")
        packages = self._job.packages
        packages.locate(cwd, [*python_path, *SITE_PACKAGES.findall(maps), *beside_program])
        python_version = re.search(r"python(\d\.\d+)", f"{procfs.link(f'{pid}/exe')} {maps}")
        driver = re.search(nvidia.DRIVER_VERSION, procfs.read(nvidia.DRIVER_VERSION_FILE))
        clean = self._job.redactor.text
        digests = imports.digests(cwd, command, python_path, read_text_file)
        # A file that was edited after the process began, as may be the case under `attach`, is not what it runs.
        edited_after = procfs.latest_start_time(pid)
        return Context(
            python=clean(f"{python_version[1] if python_version else ''} {program}".strip()),
            packages={name: version for name, version in packages.versions().items() if name in reported_packages()},
            driver=driver[1].decode() if driver else None,
            git_commit=_git_commit(Path(cwd)),
            script_digest=_digest_of_named_files(cwd, command),
            file_digests={clean(path): digest for path, digest in digests.items() if _changed_at(path) <= edited_after},
        )


def _program_path(command: list[str], cwd: str, search_path: str | None) -> str:
    """Returns the path that the command was started by. Unlike /proc/PID/exe, it stays inside a virtualenv."""
    program = command[0] if command else ""
    if "/" in program:
        return os.path.join(cwd, program)
    return shutil.which(program, path=search_path) or ""


def _digest_of_named_files(cwd: str, command: list[str]) -> str | None:
    """Returns one digest of the script and the configs on its command line, to compare with runs of version 0.1."""
    paths = imports.named_files(cwd, command)[:NAMED_FILES_DIGESTED]
    texts = [read_text_file(path) for path in paths if procfs.is_regular_file(path)]
    return f"{zlib.crc32(''.join(texts).encode()):08x}" if texts else None


def _changed_at(path: str) -> float:
    try:
        return os.stat(path).st_mtime
    except OSError:
        return math.inf


def _git_commit(folder: Path) -> str | None:
    """Returns the checked-out commit of the repository that holds `folder`, without running git."""
    git = next((parent / ".git" for parent in [folder, *folder.parents] if os.path.exists(parent / ".git")), None)
    if git is None:
        return None
    if os.path.isfile(git):  # In a worktree or a submodule, the file names the real folder.
        git = git.parent / read_text_file(git).removeprefix("gitdir:").strip()
    head = read_text_file(git / "HEAD").strip()
    if head.startswith("ref: "):
        branch = head.removeprefix("ref: ")
        shared = git / read_text_file(git / "commondir").strip()
        packed = re.search(rf"^(\w+) {re.escape(branch)}$", read_text_file(shared / "packed-refs"), re.M)
        head = read_text_file(shared / branch).strip() or (packed[1] if packed else "")
    return head if re.fullmatch(r"[0-9a-f]{40,64}", head) else None
