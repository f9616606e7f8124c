"""A finished log, in blocks of UTF-8: from a file or stdin, gzipped or not, in whatever encoding it was saved."""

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

BLOCK_BYTES = 2 << 20
SNIFF_BYTES = 4096
_PACKED = {b"PK\x03\x04": "unzip -p", b"\xfd7zXZ": "xzcat", b"BZh9": "bzcat", b"\x28\xb5\x2f\xfd": "zstdcat"}
_WORKBOOKS = (".xlsx", ".xlsm", ".xls", ".ods", ".numbers")


class LogFile:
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
        """`advance` is told of each further piece of the file as it lies on disk."""
        try:
            with open(sys.stdin.fileno() if self._path == "-" else self._path, "rb", closefd=self._path != "-") as file:
                done, is_empty = 0, True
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
            hint = (
                f"Name the logs in it: trainwatch scan {self.name}/*.log"
                if os.path.isdir(self._path)
                else "Check the file"
            )
            raise TrainwatchError(f"cannot read {self.name}: {error.strerror}", hint) from None
        if is_empty:
            raise TrainwatchError(f"{self.name} is empty", "Errors go to stderr: give that log too, or run with 2>&1")

    def _unpacked(self, file: io.BufferedReader) -> Iterator[bytes]:
        if not file.peek(2).startswith(b"\x1f\x8b"):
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
        if tool := next((tool for magic, tool in _PACKED.items() if start.startswith(magic)), None):
            raise TrainwatchError(
                f"{self.name} is packed, and not with gzip", f"Use: {tool} {self.name} | trainwatch scan -"
            )

    def _refuse_binary(self, block: bytes) -> None:
        text = block[:SNIFF_BYTES]
        control = sum(byte < 7 or 13 < byte < 27 or 27 < byte < 32 for byte in text)
        undecoded = text.count("\ufffd".encode())
        if control > max(3, len(text) / 20) or undecoded > len(text) / 10:
            raise TrainwatchError(
                f"{self.name} is binary, not a text log", "Give the file that holds what the job printed"
            )


def _without_hole(blocks: Iterator[bytes]) -> Iterator[bytes]:
    """A log that was truncated under its writer begins with a run of NULs."""
    for block in blocks:
        text = block.lstrip(b"\0") if block.startswith(bytes(4)) else block
        if text:
            yield text
            yield from blocks


def _as_utf8(blocks: Iterator[bytes]) -> Iterator[bytes]:
    if not (first := next(blocks, b"")):
        return blocks
    encoding, blocks = json.detect_encoding(first), itertools.chain([first], blocks)
    if encoding == "utf-8":  # Most of a large log is skimmed, and is never decoded.
        return blocks
    return (text.encode(errors="replace") for text in codecs.iterdecode(blocks, encoding, errors="replace"))
