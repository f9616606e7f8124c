"""Which files trainwatch wrote. Only those are ever deleted or overwritten.

--out may name a folder where the job has a `recording/` or an `incidents/` of its own, so a name proves nothing by
itself. A file is ours if it has one of our names and also begins as that sort of file does in every release. The
beginning is enough to know a file that is cut off, and one of a later format.
"""

import errno
import gzip
import os
import re
import stat
import zlib
from pathlib import Path
from typing import NamedTuple, get_args

from trainwatch.model import records
from trainwatch.model.kinds import KINDS

HEAD_BYTES = 256
INCIDENT_NAME = re.compile(rf"[0-9]{{3,}}-(?:{'|'.join(KINDS)})\.json")


class Sort(NamedTuple):
    name: re.Pattern[str]
    head: re.Pattern[bytes]

    def includes(self, path: Path) -> bool:
        return bool(self.name.fullmatch(path.name) and self.head.match(head_of(path) or b""))

    def files_in(self, folder: Path) -> list[Path]:
        return [each for each in entries_of(folder) if self.includes(each)]


def _sort(name: str, head: bytes) -> Sort:
    return Sort(re.compile(name), re.compile(head))


_RECORD_TYPES = "|".join(each.__struct_config__.tag for each in get_args(records.Record)).encode()
_DRAFT = r"\.draft-[0-9a-f]{8}"
INCIDENT = _sort(f"{INCIDENT_NAME.pattern}|{_DRAFT}", rb'\{\s*"format": ?\d+,\s*"kind":')
JOURNAL = _sort(r"journal\.jsonl", rb'\{"type":"started","mode":"(?:run|attach)","pid":')
SEGMENT = _sort(r"samples-(\d{6,})\.(?:jsonl|jsonl\.gz|draft)", rb'\n*\{"type":"(?:%s)",' % _RECORD_TYPES)
MANIFEST = _sort(r"manifest\.json|\.manifest", rb'\{"last_segment":')
SNAPSHOT = _sort(r"status\.json|\.status", rb'\{"format":\d+,"job":')
REQUEST = _sort(r"\.request", rb"[0-9a-f]{8}(?:\+stacks)? +$")
PEER_FILE = _sort(r".+\.digest|bulletin|stop", rb'\{"(?:host|merger)":"')
SUMMARY = _sort(rf"\d{{14}}-[0-9a-f]{{6}}\.json|{_DRAFT}", rb'\{"(?:format":\d+,"unix_time|name)":')

IN_A_RECORDING = (JOURNAL, SEGMENT, MANIFEST, SNAPSHOT)


def head_of(path: Path) -> bytes | None:
    """Unpacked. None unless it is a regular file that can be read: to open a FIFO is to wait for ever."""
    try:
        if not stat.S_ISREG(os.stat(path).st_mode):
            return None
        with open(path, "rb") as file:
            head = file.read(HEAD_BYTES)
            if not head.startswith(b"\x1f\x8b"):
                return head
            file.seek(0)
            with gzip.GzipFile(fileobj=file) as unpacked:
                return unpacked.read1(HEAD_BYTES)
    except (OSError, EOFError, zlib.error):
        return None


def entries_of(folder: Path) -> list[Path]:
    """Sorted. Empty where there is no such folder, or it is another user's."""
    try:
        return [folder / name for name in sorted(os.listdir(folder))]
    except (FileNotFoundError, NotADirectoryError, PermissionError):
        return []


def is_recording(folder: Path) -> bool:
    return any(sort.includes(path) for path in entries_of(folder) for sort in IN_A_RECORDING)


def claim(fd: int, sort: Sort, path: Path) -> None:
    """Before a file is overwritten in place. Raises OSError unless it is ours, or holds nothing yet."""
    # While another machine writes the file, NFS may show its bytes as zeros.
    head = os.pread(fd, HEAD_BYTES, 0).lstrip(b"\0")
    if head and not sort.head.match(head):
        raise FileExistsError(errno.EEXIST, f"{path.name} there is not trainwatch's")
