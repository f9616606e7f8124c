"""Decides which files trainwatch wrote. Only those are ever deleted or overwritten.

--out may name a folder where the job has a `recording/` or an `incidents/` of its own, so a name proves nothing by
itself. A file is ours if it has one of our names and also begins as that type of file does in every release. The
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

HEAD_BYTES = 256  # This is more than any of the patterns below needs.
_GZIP_MAGIC = b"\x1f\x8b"
INCIDENT_NAME = re.compile(rf"[0-9]{{3,}}-(?:{'|'.join(KINDS)})\.json")


class FileType(NamedTuple):
    """Recognizes one type of trainwatch's files by its name and its first bytes."""

    name: re.Pattern[str]
    head: re.Pattern[bytes]

    def includes(self, path: Path) -> bool:
        return bool(self.name.fullmatch(path.name) and self.head.match(head_of(path) or b""))

    def files_in(self, folder: Path) -> list[Path]:
        return [path for path in entries_of(folder) if self.includes(path)]


def _file_type(name: str, head: bytes) -> FileType:
    return FileType(re.compile(name), re.compile(head))


_RECORD_TYPES = "|".join(record_type.__struct_config__.tag for record_type in get_args(records.Record)).encode()
_DRAFT = r"\.draft-[0-9a-f]{8}"
INCIDENT = _file_type(f"{INCIDENT_NAME.pattern}|{_DRAFT}", rb'\{\s*"format": ?\d+,\s*"kind":')
JOURNAL = _file_type(r"journal\.jsonl", rb'\{"type":"started","mode":"(?:run|attach)","pid":')
SEGMENT = _file_type(r"samples-(\d{6,})\.(?:jsonl|jsonl\.gz|draft)", rb'\n*\{"type":"(?:%s)",' % _RECORD_TYPES)
MANIFEST = _file_type(r"manifest\.json|\.manifest", rb'\{"last_segment":')
SNAPSHOT = _file_type(r"status\.json|\.status", rb'\{"format":\d+,"job":')
CODE = _file_type(r"code\.json\.gz|\.code", rb'\{"code":\{')
REQUEST = _file_type(r"\.request", rb"[0-9a-f]{8}(?:\+stacks)? +$")
PEER_FILE = _file_type(r".+\.digest|bulletin|stop", rb'\{"(?:host|merger)":"')
SUMMARY = _file_type(rf"\d{{14}}-[0-9a-f]{{6}}\.json|{_DRAFT}", rb'\{"(?:format":\d+,"unix_time|name)":')
KNOWN_RUN = _file_type(rf"[0-9a-f]{{16}}\.json|{_DRAFT}", rb'\{"run":"[\w+/=]')

IN_A_RECORDING = (JOURNAL, SEGMENT, MANIFEST, SNAPSHOT, CODE)


def head_of(path: Path) -> bytes | None:
    """Returns the file's first bytes, unpacked, or None unless it is a regular file that can be read.

    Nothing else is opened, since opening a FIFO can wait for ever.
    """
    try:
        if not stat.S_ISREG(os.stat(path).st_mode):
            return None
        with open(path, "rb") as file:
            head = file.read(HEAD_BYTES)
            if not head.startswith(_GZIP_MAGIC):
                return head
            file.seek(0)
            with gzip.GzipFile(fileobj=file) as unpacked:
                return unpacked.read1(HEAD_BYTES)
    except (OSError, EOFError, zlib.error):
        return None


def entries_of(folder: Path) -> list[Path]:
    """Returns the folder's entries, sorted, or none if it is missing or another user's."""
    try:
        return [folder / name for name in sorted(os.listdir(folder))]
    except (FileNotFoundError, NotADirectoryError, PermissionError):
        return []


def is_recording(folder: Path) -> bool:
    """Decides whether the folder holds any file of a recording."""
    return any(file_type.includes(path) for path in entries_of(folder) for file_type in IN_A_RECORDING)


def claim(fd: int, file_type: FileType, path: Path) -> None:
    """Checks a file before it is overwritten in place. Raises OSError unless it is ours, or holds nothing yet."""
    # While another machine writes the file, NFS may show its bytes as zeros.
    head = os.pread(fd, HEAD_BYTES, 0).lstrip(b"\0")
    if head and not file_type.head.match(head):
        raise FileExistsError(errno.EEXIST, f"{path.name} exists, and trainwatch did not write it")
