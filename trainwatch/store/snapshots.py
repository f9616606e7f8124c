"""Each watcher's snapshot, and the file through which `status` asks all of a run's watchers for a fresh one."""

import os
from pathlib import Path

import msgspec

from trainwatch.model import codec, snapshot
from trainwatch.model.snapshot import Snapshot
from trainwatch.store import ownership
from trainwatch.store.folder import open_private
from trainwatch.store.recording import recordings_in

MAX_BYTES = 5 * 10**6


def write_snapshot(recording: Path, latest: Snapshot) -> None:
    with open(open_private(recording / ".status", os.O_TRUNC), "wb") as file:
        file.write(codec.encode(latest))
    os.replace(recording / ".status", recording / "status.json")


def snapshots_of(run: Path) -> list[Snapshot]:
    """Oldest first. One that is damaged, or of a later format, is skipped."""
    found = []
    for recording in recordings_in(run):
        try:
            with open(recording / "status.json", "rb") as file:
                found.append(msgspec.json.decode(file.read(MAX_BYTES), type=Snapshot))
        except (OSError, msgspec.DecodeError, UnicodeError, RecursionError):
            continue
    return [each for each in found if each.format <= snapshot.FORMAT]


def latest_attempt(snapshots: list[Snapshot]) -> list[Snapshot]:
    """The last watcher to start, and those that watch the same job with it."""
    attempt = next((each.attempt for each in reversed(snapshots) if each.attempt or not each.job.job_id), "")
    first = next((index for index, each in enumerate(snapshots) if attempt and each.attempt == attempt), -1)
    return [each for each in snapshots[first:] if each.attempt in (attempt, "")]


def ask(run: Path, for_stacks: bool) -> str:
    """Raises OSError. In place, as store/peers.py explains."""
    request = f"{os.urandom(4).hex()}{'+stacks' if for_stacks else ''}"
    with open(os.open(run / ".request", os.O_RDWR | os.O_NOFOLLOW), "r+b") as file:
        ownership.claim(file.fileno(), ownership.REQUEST, run / ".request")
        file.write(request.encode().ljust(32))
    return request


def read_request(run: Path) -> str:
    """Empty where something of the user's has that name. Then `status` shows the last snapshot."""
    path = run / ".request"
    if path.is_symlink() or (path.exists() and not path.is_file()):
        return ""
    fd = os.open(path, os.O_RDONLY | os.O_CREAT, 0o600)
    try:
        return os.read(fd, 32).decode(errors="replace").strip()
    finally:
        os.close(fd)


def wants_stacks(request: str) -> bool:
    return request.endswith("+stacks")
