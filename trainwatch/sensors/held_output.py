"""Reads the output that the job's Python processes still hold in their stdout buffers.

Into a pipe or a file Python writes in blocks, which can be many minutes apart, and a job that hangs never writes its
last lines. What is read early goes to the source that the block will come through, which then skips it.
"""

from collections.abc import Sequence
from dataclasses import dataclass

from trainwatch.ecosystem.processes import is_loader_worker
from trainwatch.model.records import Output, ProcessInfo
from trainwatch.sensors import procfs
from trainwatch.sensors.followed_files import LogFiles
from trainwatch.sensors.output import Source, Tap, whole_lines
from trainwatch.sensors.stdout_buffer import StdoutBuffer, layout_in

EMPTY_BUFFERS_PER_READ = 4  # Buffers that were empty take turns, to save CPU. The others are read at every sample.
_COPY_UNCHANGED = ("tee", "cat")


@dataclass
class _BufferState:
    buffer: StdoutBuffer
    held: bytes = b""


def _in_turn(processes: list[ProcessInfo], read: int) -> list[ProcessInfo]:
    first = read * EMPTY_BUFFERS_PER_READ % max(1, len(processes))
    return [*processes[first:], *processes[:first]][:EMPTY_BUFFERS_PER_READ]


class HeldOutput:
    """Polls the stdout buffers of the processes that have the probe."""

    def __init__(self, table: int, taps: Sequence[Tap], logs: LogFiles) -> None:
        self._table, self._logs = table, logs
        self._taps = {tap.name: tap for tap in taps}
        self._buffers: dict[int, _BufferState] = {}
        self._reads = 0

    def read(self, processes: Sequence[ProcessInfo]) -> list[Output]:
        """Returns the new buffered lines. Call it after reading the sources, so that earlier output comes first."""
        pythons = [process for process in processes if process.python and not is_loader_worker(process.name)]
        self._buffers = {process.pid: self._buffers[process.pid] for process in pythons if process.pid in self._buffers}
        holding_pids = {pid for pid, state in self._buffers.items() if state.held}
        holding = [process for process in pythons if process.pid in holding_pids]
        empty = [process for process in pythons if process.pid not in holding_pids]
        self._reads += 1
        # A pool's many forks seldom print. They take turns among themselves, so that their parent need not wait.
        in_turn = [
            *_in_turn([process for process in empty if not process.forked], self._reads),
            *_in_turn([process for process in empty if process.forked], self._reads),
        ]
        return [record for process in [*holding, *in_turn] for record in self._read(process, processes)]

    def _read(self, process: ProcessInfo, processes: Sequence[ProcessInfo]) -> list[Output]:
        state = self._state_of(process)
        sources = self._sources_behind(process.pid, 1, processes) if state else []
        held = state.buffer.read() if state and sources else None
        if state is None or held is None:
            return []
        before, state.held = state.held, held
        # After a flush the block may still be on its way, and these lines must not overtake it.
        if not (before and held.startswith(before)):
            return []
        lines = whole_lines(held)
        return [record for source in sources for record in source.take_early(process.pid, lines)]

    def _state_of(self, process: ProcessInfo) -> _BufferState | None:
        """Returns the process's buffer. A fork has its parent's addresses, and an exec brings new ones."""
        layout = layout_in(self._table, process.pid)
        if layout is None and process.forked and process.parent in self._buffers:
            layout = self._buffers[process.parent].buffer.layout
        if layout and (process.pid not in self._buffers or self._buffers[process.pid].buffer.layout != layout):
            self._buffers[process.pid] = _BufferState(StdoutBuffer(process.pid, layout))
        return self._buffers.get(process.pid)

    def _sources_behind(self, pid: int, fd: int, processes: Sequence[ProcessInfo]) -> list[Source]:
        """Returns the sources that the descriptor leads to. Input for another program is never read."""
        target = procfs.link(f"{pid}/fd/{fd}")
        if target in self._taps:
            return [self._taps[target]]
        if not target.startswith("pipe:"):
            tail = self._logs.tail_of(f"/proc/{pid}/fd/{fd}")
            return [tail] if tail else []
        for copier in processes:
            if copier.name in _COPY_UNCHANGED and procfs.link(f"{copier.pid}/fd/0") == target:
                rest = [process for process in processes if process is not copier]
                outputs = [file.fd for file in procfs.open_files(copier.pid) if file.writes and file.fd != 2]
                return [source for output_fd in outputs for source in self._sources_behind(copier.pid, output_fd, rest)]
        return []
