"""Asks the probe to measure a process's containers, and compares that with its earlier answer."""

import ast
import os
import struct
import time
from collections.abc import Callable
from typing import NamedTuple

import msgspec

from trainwatch.model.effects import Inspect
from trainwatch.model.records import Inspection
from trainwatch.model.stacks import Frame
from trainwatch.model.usage import GrowingVariable
from trainwatch.parse.append_sites import lines_that_add
from trainwatch.parse.source import MAX_PARSED_LINES
from trainwatch.parse.stored_values import Weight
from trainwatch.sensors import procfs
from trainwatch.sensors.source import quoted, read_source
from trainwatch.sensors.steps import STEP_TABLE_BYTES

GROWN_KEPT = 6
LARGEST_KEPT = 3
LINES_KEPT = 6
PLAIN_ENTRY_BYTES = 2000  # A dict of a dozen numbers takes less.
WALKS_KEPT = 4
ROWS_KEPT = 800
MAX_CHAIN = 3000  # where the walk stops following a graph
CHECK_EVERY_S = 0.1

_PAIR = struct.Struct("qq")
_REQUEST_AT, _ANSWER_AT = STEP_TABLE_BYTES, STEP_TABLE_BYTES + _PAIR.size


class _Row(NamedTuple):
    path: str
    file: str
    function: str
    identity: int
    entries: int
    host_bytes: int
    gpu_bytes: int
    has_graph: bool
    max_entries: int


class Variables:
    def __init__(self, table: int, clean: Callable[[str], str]) -> None:
        self._table, self._clean = table, clean
        self._serial = 0
        self._first_walks: dict[int, tuple[float, list[_Row], bool]] = {}

    def inspect(self, request: Inspect) -> Inspection:
        pid = int(request.subject)
        inspection = Inspection("variables", pid)
        answer = self._ask(pid, request.within_s)
        if answer is None:
            inspection.failure = (
                "the probe did not answer. It needs a process that uses NumPy or torch, and is not stuck"
            )
            return inspection
        files, rows, is_whole = answer
        if request.anew or pid not in self._first_walks:
            self._first_walks = dict(list(self._first_walks.items())[1 - WALKS_KEPT :])
            self._first_walks[pid] = (time.monotonic(), rows, is_whole)
        walked_at, earlier, was_whole = self._first_walks[pid]
        inspection.is_partial = not (is_whole and was_whole)
        inspection.since_s = None if earlier is rows else time.monotonic() - walked_at
        # Another name may lead to it this time.
        by_identity = {each.identity: each for each in earlier if each.identity}
        by_name = {each[:3]: each for each in earlier}
        variables = {row: self._holder(row, by_identity.get(row.identity) or by_name.get(row[:3])) for row in rows}
        if len(earlier) < ROWS_KEPT:  # what is new can be compared next time
            earlier += [row for row in rows if row[:3] not in by_name and row.identity not in by_identity]
        grown = [row for row in rows if max(variables[row].more_entries, _gain(variables[row])) > 0]
        largest = sorted((row for row in rows if row not in grown), key=lambda row: -row.entries)[:LARGEST_KEPT]
        grown = [row for row in grown if not any(_accounts_for(variables[other], variables[row]) for other in grown)]
        grown = sorted(grown, key=lambda row: -_gain(variables[row]))[:GROWN_KEPT]
        inspection.variables = [
            *(
                msgspec.structs.replace(variables[row], lines=self._lines(pid, row, files, _gained(variables[row])))
                for row in grown
            ),
            *(variables[row] for row in largest),
        ]
        return inspection

    def _ask(self, pid: int, within_s: float) -> tuple[list[str], list[_Row], bool] | None:
        self._serial += 1
        deadline = time.monotonic() + within_s
        os.pwrite(self._table, _PAIR.pack(pid, self._serial), _REQUEST_AT)
        try:
            while time.monotonic() < deadline:
                time.sleep(CHECK_EVERY_S)
                serial, length = _PAIR.unpack(os.pread(self._table, _PAIR.size, _ANSWER_AT))
                if serial == self._serial:
                    text = os.pread(self._table, min(length, 1 << 18), _ANSWER_AT + _PAIR.size).decode()
                    return msgspec.convert(ast.literal_eval(text), tuple[list[str], list[_Row], bool])
        finally:
            os.pwrite(self._table, _PAIR.pack(0, 0), _REQUEST_AT)
        return None

    def _holder(self, row: _Row, earlier: _Row | None) -> GrowingVariable:
        earlier = earlier or row
        more = row.entries - earlier.entries
        is_container = bool(row.identity) or ("[...]" in row.path and row.entries > 0)
        if is_container:  # by its new entries, since a sample's size varies
            host, gpu = (each * more // row.entries for each in (row.host_bytes, row.gpu_bytes))
        else:
            host, gpu = row.host_bytes - earlier.host_bytes, row.gpu_bytes - earlier.gpu_bytes
            more = max(more, int(row.entries >= MAX_CHAIN))
        path = self._clean(row.path)
        return GrowingVariable(
            path, row.entries, row.host_bytes, more, host, gpu, row.has_graph, row.max_entries or None
        )

    def _lines(self, pid: int, row: _Row, files: list[str], gained: Weight) -> tuple[Frame, ...]:
        is_local = bool(row.function) and "." not in row.path
        cwd = procfs.link(f"{pid}/cwd")  # before Python 3.9 the script's own path is relative
        for name in filter(None, dict.fromkeys([row.file] if is_local else [row.file, *files])):
            file = name if name.startswith("<") else os.path.normpath(os.path.join(cwd, name))
            lines, _ = read_source(pid, file)
            if len(lines) > MAX_PARSED_LINES:
                continue
            if found := lines_that_add("\n".join(lines), row.path, row.function, gained):
                return tuple(
                    quoted(Frame(file, inside, line), lines, self._clean) for line, inside in found[:LINES_KEPT]
                )
        return ()


def _accounts_for(outer: GrowingVariable, inner: GrowingVariable) -> bool:
    """The parts of a container's entries grow in number with the entries."""
    if not inner.path.startswith(f"{outer.path}[...]") or outer.more_entries <= 0:
        return False
    return 2 * outer.more_entries * inner.entries >= inner.more_entries * outer.entries


def _gained(variable: GrowingVariable) -> Weight:
    """What its new entries were measured to hold, beyond plain numbers."""
    gained = Weight.GRAPH if variable.has_graph else Weight.NONE
    if variable.more_bytes + variable.more_gpu_bytes > PLAIN_ENTRY_BYTES * variable.more_entries > 0:
        gained |= Weight.GPU_BYTES if variable.more_gpu_bytes > variable.more_bytes else Weight.HOST_BYTES
    return gained


def _gain(variable: GrowingVariable) -> int:
    """A graph's size cannot be measured, and is seldom small."""
    return variable.more_bytes + variable.more_gpu_bytes + variable.has_graph * variable.more_entries * 100_000
