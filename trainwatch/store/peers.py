"""Reads and writes the files through which the watchers of one job talk, with no lock and no port.

peers/JOB/NAME.digest   one for each watcher
peers/JOB/bulletin      the merger's summary of the cluster
peers/JOB/stop          the order to stop, empty until then

Each is a line of JSON and a line with its checksum, and is overwritten in place: NFS checks a file anew when it is
opened, but remembers for up to a minute what a name leads to. A read that is torn is left out.
"""

import os
import zlib
from pathlib import Path
from typing import TypeVar

import msgspec

from trainwatch.model import codec, peers
from trainwatch.model.peers import ClusterSummary, Digest, StopOrder
from trainwatch.store import ownership
from trainwatch.store.folder import PRIVATE_FOLDER, as_file_name, open_private

MAX_BYTES = 2 * 10**6  # A longer line fails its checksum, so a stray large file cannot fill the memory.
_CHECKSUM_LINE_BYTES = 9

T = TypeVar("T")


class PeerFiles:
    """Gives access to the files of one job. Its methods raise OSError."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder

    @classmethod
    def of_job(cls, run: Path, job_id: str) -> "PeerFiles":
        return cls(run / "peers" / as_file_name(job_id))

    def write_digest(self, name: str, digest: Digest) -> None:
        try:
            _write(self._folder / f"{name}.digest", digest)
        except FileNotFoundError:
            # The run's folder itself is not made again, since its file system may only be unmounted for now.
            for folder in (self._folder.parent, self._folder):
                folder.mkdir(PRIVATE_FOLDER, exist_ok=True)
            os.close(open_private(self._folder / "stop", 0))
            _write(self._folder / f"{name}.digest", digest)

    def names(self) -> list[str]:
        """Returns the names of the watchers that have written a digest."""
        return sorted(name.removesuffix(".digest") for name in os.listdir(self._folder) if name.endswith(".digest"))

    def digests(self) -> dict[str, Digest]:
        """Returns each watcher's digest, except those that are torn or of a later format."""
        digests = {name: _read(self._folder / f"{name}.digest", Digest) for name in self.names()}
        return {name: digest for name, digest in digests.items() if digest and digest.format <= peers.FORMAT}

    def cluster_summary(self) -> ClusterSummary | None:
        cluster_summary = _read(self._folder / "bulletin", ClusterSummary)
        return cluster_summary if cluster_summary and cluster_summary.format <= peers.FORMAT else None

    def write_cluster_summary(self, cluster_summary: ClusterSummary) -> None:
        _write(self._folder / "bulletin", cluster_summary)

    def stop_order(self) -> StopOrder | None:
        return _read(self._folder / "stop", StopOrder)

    def write_stop_order(self, order: StopOrder) -> None:
        _write(self._folder / "stop", order)


def jobs_in(run: Path) -> list[PeerFiles]:
    """Returns the run's jobs that had several watchers. The one that was written last comes last."""
    cluster_summaries = filter(ownership.PEER_FILE.includes, run.glob("peers/*/bulletin"))
    written_at = {path.parent: path.stat().st_mtime for path in cluster_summaries}
    return [PeerFiles(folder) for folder in sorted(written_at, key=lambda folder: written_at[folder])]


def _checksum_line(line: bytes) -> bytes:
    return b"%08x\n" % zlib.crc32(line)


def _write(path: Path, value: object) -> None:
    line = codec.encode(value)
    with open(open_private(path, 0), "wb") as file:
        ownership.claim(file.fileno(), ownership.PEER_FILE, path)
        old_size = os.fstat(file.fileno()).st_size
        new_size = file.write(line + b"\n" + _checksum_line(line))
        if new_size < old_size:
            file.truncate()


def _read(path: Path, kind: type[T]) -> T | None:
    try:
        with open(path, "rb") as file:
            line = file.readline(MAX_BYTES)[:-1]
            checksum = file.readline(_CHECKSUM_LINE_BYTES)
        return msgspec.json.decode(line, type=kind) if checksum == _checksum_line(line) else None
    except (FileNotFoundError, IsADirectoryError, msgspec.DecodeError, RecursionError):
        return None
