"""Output that the job's Pythons still hold in their buffers, read before it is written.

Into a pipe or a file Python writes in blocks, which can be many minutes apart, and a job that hangs never writes its
last lines. What is read early goes to the source that the block will come through, which then passes over it.
"""

from collections.abc import Sequence
from dataclasses import dataclass

from trainwatch.model.records import Output, ProcessInfo
from trainwatch.sensors import procfs
from trainwatch.sensors.followed_files import LogFiles
from trainwatch.sensors.output import Source, Tap
from trainwatch.sensors.stdout_buffer import StdoutBuffer, layout_in

EMPTY_READ_IN_A_TURN = 4  # of the processes that held nothing last time. The others are read at every sample
_COPY_UNCHANGED = ("tee", "cat")


@dataclass
class _Holder:
    buffer: StdoutBuffer
    held: bytes = b""


class HeldOutput:
    def __init__(self, table: int, taps: Sequence[Tap], logs: LogFiles) -> None:
        self._table, self._logs = table, logs
        self._taps = {tap.name: tap for tap in taps}
        self._holders: dict[int, _Holder] = {}
        self._turn = 0

    def read(self, processes: Sequence[ProcessInfo]) -> list[Output]:
        """Call it after the sources have been read, so that all earlier output has come first."""
        pythons = [each for each in processes if each.python and each.name != "pt_data_worker"]
        self._holders = {each.pid: self._holders[each.pid] for each in pythons if each.pid in self._holders}
        holding = [each for each in pythons if each.pid in self._holders and self._holders[each.pid].held]
        empty = [each for each in pythons if not (each.pid in self._holders and self._holders[each.pid].held)]
        self._turn = (self._turn + EMPTY_READ_IN_A_TURN) % max(1, len(empty))
        in_turn = [*empty[self._turn :], *empty[: self._turn]][:EMPTY_READ_IN_A_TURN]
        return [record for each in [*holding, *in_turn] for record in self._read(each, processes)]

    def _read(self, process: ProcessInfo, processes: Sequence[ProcessInfo]) -> list[Output]:
        holder = self._holder_of(process)
        sources = self._sources_behind(process.pid, 1, processes) if holder else []
        held = holder.buffer.read() if holder and sources else None
        if holder is None or held is None:
            return []
        before, holder.held = holder.held, held
        # After a flush the block may still be on its way, and these lines must not overtake it.
        if not (before and held.startswith(before)):
            return []
        whole_lines = held[: max(held.rfind(b"\n"), held.rfind(b"\r")) + 1]
        return [record for source in sources for record in source.take_early(process.pid, whole_lines)]

    def _holder_of(self, process: ProcessInfo) -> _Holder | None:
        """A forked process has its parent's addresses, and an exec brings new ones."""
        layout = layout_in(self._table, process.pid)
        if layout is None and process.forked and process.parent in self._holders:
            layout = self._holders[process.parent].buffer.layout
        if layout and (process.pid not in self._holders or self._holders[process.pid].buffer.layout != layout):
            self._holders[process.pid] = _Holder(StdoutBuffer(process.pid, layout))
        return self._holders.get(process.pid)

    def _sources_behind(self, pid: int, fd: int, processes: Sequence[ProcessInfo]) -> list[Source]:
        """Where the watcher would read it anyway. What goes to another program of the job is none of its business."""
        target = procfs.link(f"{pid}/fd/{fd}")
        if target in self._taps:
            return [self._taps[target]]
        if not target.startswith("pipe:"):
            tail = self._logs.tail_of(f"/proc/{pid}/fd/{fd}")
            return [tail] if tail else []
        for copier in processes:
            if copier.name in _COPY_UNCHANGED and procfs.link(f"{copier.pid}/fd/0") == target:
                rest = [each for each in processes if each is not copier]
                outputs = [each.fd for each in procfs.open_files(copier.pid) if each.writes and each.fd != 2]
                return [source for each in outputs for source in self._sources_behind(copier.pid, each, rest)]
        return []
