"""Where a run lives, and finding it again."""

import contextlib
import itertools
import os
import re
import time
from collections.abc import Iterator, Sequence
from pathlib import Path

from trainwatch.model.errors import TrainwatchError
from trainwatch.parse.commands import script

RUNS = Path("trainwatch-runs")
PRIVATE_FOLDER = 0o700
HANGS_AFTER_S = 20.0


def create_run(out: Path | None, command: Sequence[str], job_id: str | None = None) -> Path:
    """Raises OSError. A folder that is there already keeps what it holds, and its permissions."""
    run = out or _default_run(command, job_id)
    make_private(run / "incidents")
    make_private(run / "recording")
    if out is None:
        _point_latest_at(run)
    if not os.access(run / "incidents", os.W_OK):
        raise PermissionError(13, "Permission denied")
    return run


def cannot_write(run: Path | None, error: OSError | None) -> str:
    reason = error.strerror if error else "it does not answer"
    return (
        f"warning: cannot write to {run or 'trainwatch-runs'} ({reason}). "
        "The job is still watched, and verdicts are printed here. Choose another folder with --out DIR"
    )


def make_private(folder: Path) -> None:
    if not folder.is_dir():
        make_private(folder.parent)
        folder.mkdir(PRIVATE_FOLDER, exist_ok=True)


def open_private(path: Path, flags: int) -> int:
    """Never through a link, which may lead to any file of the user's."""
    return os.open(path, os.O_RDWR | os.O_CREAT | os.O_NOFOLLOW | flags, 0o600)


@contextlib.contextmanager
def draft_of(data: bytes, folder: Path) -> Iterator[Path]:
    """A file that is safely on the disk, to be renamed or linked into place."""
    make_private(folder)
    draft = folder / f".draft-{os.urandom(4).hex()}"
    try:
        with open(open_private(draft, os.O_EXCL), "wb") as file:
            file.write(data)
            file.flush()
            os.fsync(file.fileno())
        yield draft
    finally:
        draft.unlink(missing_ok=True)


def replace_durably(path: Path, data: bytes) -> None:
    with draft_of(data, path.parent) as draft:
        draft.replace(path)


def latest_run() -> Path:
    latest = RUNS / "latest"
    if _looks_like_a_run(latest):
        return latest
    runs = sorted(each.parent for each in RUNS.glob("*/incidents"))
    if not runs:
        raise TrainwatchError(f"there is no run in ./{RUNS}", "Name a run's folder or an incident file")
    return runs[-1]


def as_file_name(text: str) -> str:
    return re.sub(r"[^A-Za-z0-9_.-]+|^\.", "_", text)[:100]


def _default_run(command: Sequence[str], job_id: str | None) -> Path:
    make_private(RUNS)
    with contextlib.suppress(FileExistsError), open(RUNS / ".gitignore", "x") as file:
        file.write("*\n")
    return RUNS / as_file_name(f"job-{job_id}" if job_id == "latest" else job_id) if job_id else _new_run(command)


def _point_latest_at(run: Path) -> None:
    """Where there are no links, or the name is taken by something of the user's, latest_run() goes by name."""
    latest, link = RUNS / "latest", RUNS / f".latest-{os.urandom(4).hex()}"
    with contextlib.suppress(OSError):
        if os.path.lexists(latest) and not _is_our_link(latest):
            return
        link.symlink_to(run.name)
        try:
            link.replace(latest)
        finally:
            link.unlink(missing_ok=True)


def _is_our_link(path: Path) -> bool:
    """It names a run beside it, or one that has been deleted."""
    if not path.is_symlink() or "/" in os.readlink(path):
        return False
    return _looks_like_a_run(path) or not os.path.exists(path)


def _looks_like_a_run(folder: Path) -> bool:
    return os.path.isdir(folder / "incidents") or os.path.isdir(folder / "recording")


def _new_run(command: Sequence[str]) -> Path:
    label = as_file_name(script(command).removesuffix(".py"))[:40] or "job"
    name = f"{time.strftime('%Y%m%d-%H%M%S')}-{label}"
    for number in itertools.count(1):
        run = RUNS / (name if number == 1 else f"{name}-{number}")
        try:
            run.mkdir(PRIVATE_FOLDER)
            break
        except FileExistsError:
            continue
    return run
