"""Makes a run's folder, finds it again, and writes files that only the user can read."""

import contextlib
import errno
import itertools
import os
import re
import time
from collections.abc import Iterator
from pathlib import Path

from trainwatch.store.buckets import NOT_SUPPORTED

RUNS = Path("trainwatch-runs")
PRIVATE_FOLDER = 0o700
PRIVATE_FILE = 0o600
HANGS_AFTER_S = 20.0  # A file system that does not answer for this long is taken to hang, as NFS can.
# These keep a name well below the 255 bytes that file systems allow, and a run's name easy to type.
_MAX_NAME_CHARS = 100
_MAX_LABEL_CHARS = 40


def create_run(out: Path | None, name: str, job_id: str | None = None) -> Path:
    """Makes the run's folder and returns it. One that exists keeps its contents and permissions. Raises OSError."""
    run = out or _default_run(name, job_id)
    make_private(run / "incidents")
    make_private(run / "recording")
    if out is None:
        _point_latest_at(run)
    if not os.access(run / "incidents", os.W_OK):
        raise PermissionError(errno.EACCES, os.strerror(errno.EACCES))
    _check_that_files_can_change(run / "incidents")
    return run


def _check_that_files_can_change(folder: Path) -> None:
    """Raises OSError where a file is final once it is written. Each try to store an incident would leave one there."""
    first, second = _new_draft(folder), _new_draft(folder)
    try:
        for flags in (os.O_EXCL, os.O_APPEND):
            with open(open_private(first, flags), "wb") as file:
                file.write(b"\n")
        first.replace(second)
    except OSError as error:
        if error.errno in NOT_SUPPORTED and first.exists():  # Any other error, such as a full disk, may pass.
            reason = "its file system cannot append to a file or rename it, as in a mounted S3 bucket"
            raise OSError(error.errno, reason) from error
    finally:
        for draft in (first, second):
            with contextlib.suppress(OSError):
                draft.unlink()


def _new_draft(folder: Path) -> Path:
    return folder / f".draft-{os.urandom(4).hex()}"


def cannot_write(run: Path | None, error: OSError | None) -> str:
    """Returns the warning for a folder that cannot be written. With no error, the write has hung."""
    reason = error.strerror if error else "the file system does not answer"
    return (
        f"warning: cannot write to {run or 'trainwatch-runs'} ({reason}). "
        "The job is still watched, and incidents are printed here. Choose another folder with --out DIR"
    )


def make_private(folder: Path) -> None:
    """Makes the folder and any missing parents, for the user alone."""
    if not folder.is_dir():
        make_private(folder.parent)
        folder.mkdir(PRIVATE_FOLDER, exist_ok=True)


def open_private(path: Path, flags: int) -> int:
    """Opens or creates a file for the user alone. It follows no link, which may lead to any file of the user's."""
    return os.open(path, os.O_RDWR | os.O_CREAT | os.O_NOFOLLOW | flags, PRIVATE_FILE)


@contextlib.contextmanager
def draft_of(data: bytes, folder: Path) -> Iterator[Path]:
    """Yields a temporary file that is safely on the disk, to be renamed or linked into place."""
    make_private(folder)
    draft = _new_draft(folder)
    try:
        with open(open_private(draft, os.O_EXCL), "wb") as file:
            file.write(data)
            file.flush()
            os.fsync(file.fileno())
        yield draft
    finally:
        draft.unlink(missing_ok=True)


def replace_durably(path: Path, data: bytes) -> None:
    """Replaces the file so that, even after a power failure, it has all of the old data or all of the new."""
    with draft_of(data, path.parent) as draft:
        draft.replace(path)


def latest_run_in(project: Path) -> Path | None:
    """Returns the run in the project's trainwatch-runs/ that `latest` points to, or else the last one by name."""
    latest = project / RUNS / "latest"
    if is_run(latest):
        return latest
    return max((incidents.parent for incidents in (project / RUNS).glob("*/incidents")), default=None)


def state_folder() -> Path:
    """Returns where trainwatch keeps what outlasts a run."""
    state = os.environ.get("XDG_STATE_HOME", "")
    return Path(state if os.path.isabs(state) else os.path.expanduser("~/.local/state")) / "trainwatch"


def as_file_name(text: str) -> str:
    return re.sub(r"[^A-Za-z0-9_.-]+|^\.", "_", text)[:_MAX_NAME_CHARS]


def _default_run(name: str, job_id: str | None) -> Path:
    make_private(RUNS)
    with contextlib.suppress(FileExistsError), open(RUNS / ".gitignore", "x") as file:
        file.write("*\n")
    if not job_id:
        return _new_run(name)
    if job_id == "latest":  # The link has that name.
        return RUNS / "job-latest"
    return RUNS / as_file_name(job_id)


def _point_latest_at(run: Path) -> None:
    """Moves the link `latest`, unless the file system has no links or the user has something of that name."""
    latest = RUNS / "latest"
    link = RUNS / f".latest-{os.urandom(4).hex()}"
    with contextlib.suppress(OSError):
        if os.path.lexists(latest) and not _is_our_link(latest):
            return
        link.symlink_to(run.name)
        try:
            link.replace(latest)
        finally:
            link.unlink(missing_ok=True)


def _is_our_link(path: Path) -> bool:
    """Decides whether the path is a link to a run beside it, or to one that has been deleted."""
    if not path.is_symlink() or "/" in os.readlink(path):
        return False
    return is_run(path) or not os.path.exists(path)


def is_run(folder: Path) -> bool:
    return os.path.isdir(folder / "incidents") or os.path.isdir(folder / "recording")


def _new_run(script: str) -> Path:
    """Makes a folder that is named after the time and the script, and that no other run has."""
    label = as_file_name(script.removesuffix(".py"))[:_MAX_LABEL_CHARS] or "job"
    name = f"{time.strftime('%Y%m%d-%H%M%S')}-{label}"
    for number in itertools.count(1):
        run = RUNS / (name if number == 1 else f"{name}-{number}")
        try:
            run.mkdir(PRIVATE_FOLDER)
            break
        except FileExistsError:
            continue
    return run
