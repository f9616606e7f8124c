"""Reads a finished log in blocks of UTF-8, from a file or stdin, gzipped or not, in any Unicode encoding."""

import codecs
import gzip
import io
import itertools
import json
import os
import sys
import zlib
from collections.abc import Callable, Iterator

from trainwatch.model.errors import TrainwatchError

BLOCK_BYTES = 2 << 20  # A scan reads or skims a log in blocks of this size.
# A file counts as binary if its start has more odd bytes than a log with some garbage in it would have.
SNIFF_BYTES = 4096
STRAY_CONTROL_BYTES = 3
MAX_CONTROL_SHARE = 0.05
MAX_UNDECODED_SHARE = 0.1
_CONTROL_BYTES = set(range(32)) - set(b"\a\b\t\n\v\f\r\x1b")  # Terminal output has the ones that are left out.
_GZIP_MAGIC = b"\x1f\x8b"
_UNPACKER_BY_MAGIC = {b"PK\x03\x04": "unzip -p", b"\xfd7zXZ": "xzcat", b"BZh9": "bzcat", b"\x28\xb5\x2f\xfd": "zstdcat"}
_WORKBOOKS = (".xlsx", ".xlsm", ".xls", ".ods", ".numbers")


class LogFile:
    """A log that the user named. "-" stands for stdin."""

    def __init__(self, path: str) -> None:
        self.name = "stdin" if path == "-" else os.fsencode(path).decode(errors="replace")
        self.was_cut_off = False
        self._path = path
        if path.lower().endswith(_WORKBOOKS):
            raise TrainwatchError(f"{self.name} is a workbook, not text", "Save its sheet as CSV, and scan that")
        try:
            self.size = 0 if path == "-" else os.path.getsize(path)
        except OSError as error:
            raise TrainwatchError(f"cannot read {self.name}: {error.strerror}", "Check the path") from None

    def blocks(self, advance: Callable[[int], object]) -> Iterator[bytes]:
        """Yields the log's text. After each block, `advance` gets the number of bytes that it took on disk."""
        try:
            with open(sys.stdin.fileno() if self._path == "-" else self._path, "rb", closefd=self._path != "-") as file:
                done = 0
                is_empty = True
                for block in _as_utf8(_without_hole(self._unpacked(file))):
                    if is_empty:
                        self._refuse_archive(block)
                        self._refuse_binary(block)
                    is_empty = False
                    yield block
                    position = file.tell() if file.seekable() else done + len(block)
                    advance(position - done)
                    done = position
        except OSError as error:
            hint = "Check the file"
            if os.path.isdir(self._path):
                hint = f"Name the logs in it: trainwatch scan {self.name}/*.log"
            raise TrainwatchError(f"cannot read {self.name}: {error.strerror}", hint) from None
        if is_empty:
            raise TrainwatchError(f"{self.name} is empty", "Errors go to stderr: give that log too, or run with 2>&1")

    def _unpacked(self, file: io.BufferedReader) -> Iterator[bytes]:
        if not file.peek(2).startswith(_GZIP_MAGIC):
            yield from iter(lambda: file.read(BLOCK_BYTES), b"")
            return
        block = bytearray()
        try:
            with gzip.GzipFile(fileobj=file) as unpacked:
                while piece := unpacked.read1(1 << 16):
                    block += piece
                    if len(block) >= BLOCK_BYTES:
                        yield bytes(block)
                        block.clear()
        except (EOFError, zlib.error, gzip.BadGzipFile):
            self.was_cut_off = True
        if block:
            yield bytes(block)

    def _refuse_archive(self, start: bytes) -> None:
        if tool := next((tool for magic, tool in _UNPACKER_BY_MAGIC.items() if start.startswith(magic)), None):
            raise TrainwatchError(
                f"{self.name} is compressed, and not with gzip", f"Use: {tool} {self.name} | trainwatch scan -"
            )

    def _refuse_binary(self, block: bytes) -> None:
        text = block[:SNIFF_BYTES]
        control = sum(byte in _CONTROL_BYTES for byte in text)
        undecoded = text.count("\ufffd".encode())
        if control > max(STRAY_CONTROL_BYTES, MAX_CONTROL_SHARE * len(text)) or undecoded > MAX_UNDECODED_SHARE * len(
            text
        ):
            raise TrainwatchError(
                f"{self.name} is binary, not a text log", "Give the file that holds what the job printed"
            )


def _without_hole(blocks: Iterator[bytes]) -> Iterator[bytes]:
    """Skips the run of NULs at the start of a log that was truncated while its writer had it open."""
    for block in blocks:
        text = block.lstrip(b"\0") if block.startswith(bytes(4)) else block
        if text:
            yield text
            yield from blocks


def _as_utf8(blocks: Iterator[bytes]) -> Iterator[bytes]:
    if not (first := next(blocks, b"")):
        return blocks
    encoding = json.detect_encoding(first)
    blocks = itertools.chain([first], blocks)
    if encoding == "utf-8":  # Most of a large log is skimmed, and is never decoded.
        return blocks
    return (text.encode(errors="replace") for text in codecs.iterdecode(blocks, encoding, errors="replace"))
