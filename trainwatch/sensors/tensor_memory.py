"""The sensor for what the probe says about the memory of tensors, and about allocations that failed."""

import os
from collections.abc import Iterator
from typing import Any

import msgspec
from msgspec.structs import replace

from trainwatch.model.records import FailedAllocation, Record, TensorMemory
from trainwatch.model.tensor_memory import FailureScene, KeptVariable
from trainwatch.parse.append_sites import lines_that_add
from trainwatch.parse.source import MAX_PARSED_LINES
from trainwatch.sensors import procfs
from trainwatch.sensors.probe_sensor import ProbeSensor
from trainwatch.sensors.sensor import READ_WITHIN_S, Schedule
from trainwatch.sensors.variables import LINES_KEPT, ScanRow, parse_row


class TensorMemorySensor(ProbeSensor):
    name = "tensor memory"
    topics = ("tensor_memory", "failed_allocations")
    # The final read gets more time, because it searches the source for the lines that filled the memory.
    schedule = Schedule(final_reads=1, wait_s=4 * READ_WITHIN_S)

    def read(self, sample_number: int) -> Iterator[Record]:
        for pid, sent in self._take("tensor_memory", dict[str, Any]):
            yield msgspec.convert(sent | {"pid": pid}, TensorMemory)
        for pid, sent in self._take("failed_allocations", dict[str, Any]):
            files, rows = sent.pop("scan", ([], []))
            # The source is read as the process sees it, but it has usually ended by now.
            reader = pid if procfs.link(f"{pid}/root") else os.getpid()
            variables = [self._variable(reader, parse_row(row), files) for row in rows]
            yield FailedAllocation(pid, replace(msgspec.convert(sent, FailureScene), variables=variables))

    def _variable(self, pid: int, row: ScanRow, files: list[str]) -> KeptVariable:
        path = self._job.redactor.text(row.path)
        variable = KeptVariable(path, row.entries, row.host_bytes, row.gpu_bytes, row.has_graph)
        if not row.file:
            return variable  # None of the user's variables leads to it, so one with the same name is another.
        is_local = bool(row.function) and "." not in row.path
        for file in dict.fromkeys([row.file] if is_local else [row.file, *files]):
            source = self._places.lines_of(pid, file)
            sites = lines_that_add("\n".join(source), row.path, row.function) if len(source) <= MAX_PARSED_LINES else []
            if sites:
                lines = (self._places.frame(pid, (file, function, line)) for line, function in sites[:LINES_KEPT])
                return replace(variable, lines=tuple(lines))
        return variable
