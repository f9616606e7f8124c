"""The job's own Python, packages and commit. All is read from files: nothing of the job's is run or imported."""

import contextlib
import glob
import math
import os
import re
import shutil
import sys
import time
import zlib
from collections.abc import Callable, Sequence
from pathlib import Path

from trainwatch.model.records import Context, CrashLine, CrashLines, ProcessInfo
from trainwatch.parse.user_code import is_users, package_of
from trainwatch.sensors import imports, procfs

FRAMEWORKS = set(
    "torch torchvision torchaudio triton tensorflow keras jax jaxlib numpy datasets lightning pytorch_lightning "
    "transformers accelerate deepspeed flash_attn megatron_core".split()
)
MAX_CRASH_LINES = 200

_SITE = re.compile(r"/\S*?/(?:site|dist)-packages")
_DUMPED_FRAME = re.compile(r'File "(.+)", line (\d{1,9}) in ')


class ContextSensor:
    def __init__(self, clean: Callable[[str], str]) -> None:
        self._clean = clean
        self._read_for: tuple[int, str | None] | None = None
        self._sites: list[str] = []
        self._cwd = ""

    @property
    def is_complete(self) -> bool:
        return bool(self._read_for and self._read_for[1])

    def read(self, processes: Sequence[ProcessInfo]) -> Context | None:
        """Once for the job's first Python, and again when a framework has been loaded."""
        pythons = sorted((each for each in processes if each.python), key=lambda each: not each.framework)
        if not pythons or self.is_complete or (self._read_for and not pythons[0].framework):
            return None
        pid = pythons[0].pid
        self._read_for, self._cwd = (pid, pythons[0].framework), procfs.link(f"{pid}/cwd")
        environment, maps = procfs.environment_of(pid), procfs.read(f"{pid}/maps").decode(errors="replace")
        program = next(iter(procfs.command_of(pid)), "")
        program = (
            os.path.join(self._cwd, program)
            if "/" in program
            else shutil.which(program, path=environment.get("PATH")) or ""
        )
        prefix = os.path.dirname(os.path.dirname(program))
        search_path = [os.path.join(self._cwd, each) for each in environment.get("PYTHONPATH", "").split(":") if each]
        sites = [*search_path, *_SITE.findall(maps), *glob.glob(f"{glob.escape(prefix)}/lib/python3*/*-packages")]
        self._sites = list(dict.fromkeys(sites))[:16]
        version = re.search(r"python(\d\.\d+)", f"{procfs.link(f'{pid}/exe')} {maps}")
        driver = re.search(rb"Module.*?(\d+\.\d+(?:\.\d+)?)", procfs.read("driver/nvidia/version"))
        return Context(
            python=self._clean(f"{version[1] if version else ''} {program}".strip()),
            packages={
                name: each
                for site in reversed(self._sites)
                for name, each in _installed(site).items()
                if name in FRAMEWORKS
            },
            driver=driver[1].decode() if driver else None,
            git_commit=_git_commit(Path(self._cwd)),
            script_digest=_digest_of_named_files(self._cwd, procfs.command_of(pid)),
            file_digests=self._file_digests(pid, search_path),
        )

    def _file_digests(self, pid: int, search_path: list[str]) -> dict[str, str]:
        """A file that was edited after the process began, as under `attach`, is not what it runs."""
        found = imports.digests(self._cwd, procfs.command_of(pid), search_path, lambda path: _text(Path(path)))
        began_at = _unix_time_of_start(pid)
        return {self._clean(path): digest for path, digest in found.items() if _changed_at(path) <= began_at + 1}

    def crash_lines(self, lines: Sequence[str]) -> CrashLines | None:
        """faulthandler prints no source, and names no package for a call straight into compiled code."""
        places = dict.fromkeys((each[1], int(each[2])) for line in lines if (each := _DUMPED_FRAME.search(line)))
        found = [self._crash_line(file, line) for file, line in list(places)[:MAX_CRASH_LINES]]
        return CrashLines(found) if found else None

    def _crash_line(self, file: str, line: int) -> CrashLine:
        path, package, text = os.path.join(self._cwd, file), package_of(file), ""
        if is_users(file) and procfs.is_regular_file(path):
            source = _text(Path(path))
            text = "".join(source.split("\n")[line - 1 : line]).strip()[:2000]
            package = _package_called(source, text)
        sites = [*_SITE.findall(path), *self._sites]
        version = next(filter(None, (_version_of(package, site) for site in sites)), None) if package else None
        return CrashLine(file, line, self._clean(text)[:160], package, version)


def _package_called(source: str, text: str) -> str | None:
    for name in re.findall(r"(?<![\w.])(\w+)[\w.]*\(", text):
        imported = re.search(
            rf"^\s*(?:from (\w+)[\w.]* import .*\b{name}\b|import (\w+)[\w.]* as {name}\b|import .*\b({name})\b)",
            source,
            re.M,
        )
        if imported and (package := next(filter(None, imported.groups()))) not in sys.stdlib_module_names:
            return package
    return None


def _installed(site: str) -> dict[str, str]:
    with contextlib.suppress(OSError):
        found = (re.fullmatch(r"([^-]+)-([^-]+?)(?:-py[\d.]+)?\.(?:dist|egg)-info", name) for name in os.listdir(site))
        return {each[1].lower(): each[2] for each in found if each}
    return {}


def _version_of(package: str, site: str) -> str | None:
    if version := _installed(site).get(package.lower()):
        return version
    for record in Path(site).glob("*.dist-info/RECORD"):  # cv2 comes from opencv_python
        if os.path.exists(f"{site}/{package}") and f"\n{package}/" in "\n" + _text(record):
            return record.parent.name.removesuffix(".dist-info").rpartition("-")[2]
    return None


def _digest_of_named_files(cwd: str, command: list[str]) -> str | None:
    """Of the script and the configs on its command line. Runs of version 0.1 have left nothing else to compare with."""
    texts = [_text(Path(each)) for each in imports.named_files(cwd, command)[:8] if procfs.is_regular_file(each)]
    return f"{zlib.crc32(''.join(texts).encode()):08x}" if texts else None


def _unix_time_of_start(pid: int) -> float:
    stat = procfs.stat_of(pid)
    age_s = time.clock_gettime(time.CLOCK_BOOTTIME) - stat.start_ticks / procfs.TICKS_PER_S if stat else 0.0
    return time.time() - age_s


def _changed_at(path: str) -> float:
    try:
        return os.stat(path).st_mtime
    except OSError:
        return math.inf


def _git_commit(folder: Path) -> str | None:
    git = next((each / ".git" for each in [folder, *folder.parents] if os.path.exists(each / ".git")), None)
    if git is None:
        return None
    if os.path.isfile(git):  # a worktree or a submodule
        git = git.parent / _text(git).removeprefix("gitdir:").strip()
    head, shared = _text(git / "HEAD").strip(), git / _text(git / "commondir").strip()
    if head.startswith("ref: "):
        packed = re.search(rf"^(\w+) {re.escape(head[5:])}$", _text(shared / "packed-refs"), re.M)
        head = _text(shared / head[5:]).strip() or (packed[1] if packed else "")
    return head if re.fullmatch(r"[0-9a-f]{40,64}", head) else None


def _text(path: Path) -> str:
    try:
        with open(path, errors="replace") as file:
            return file.read(2 << 20)
    except (OSError, ValueError):
        return ""
