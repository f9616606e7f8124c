"""One look at a process: py-spy's stacks, joined to what the kernel says about each thread."""

import os
import struct
from collections.abc import Sequence
from functools import lru_cache

from msgspec.structs import replace

from trainwatch.model.records import NativeStack, ProcessInfo
from trainwatch.model.stacks import Frame, ProcessDump, Thread
from trainwatch.parse.redact import Redactor
from trainwatch.sensors import procfs, ptrace
from trainwatch.sensors.frames import FrameReader, native_frames
from trainwatch.sensors.profiles import Profiler
from trainwatch.sensors.pyspy import DumpedThread, DumpFailed, PySpy
from trainwatch.sensors.waits import Waits

MAX_THREADS = 64  # in one place
MAX_THREADS_WITHOUT_STACKS = 12
FILES_SHARED = 4096
PTHREAD_BYTES = 1024


class StackDumper:
    def __init__(self, py_spy: bytes | None, enabled: bool, attached: bool, redactor: Redactor) -> None:
        self._spy = PySpy(os.fsdecode(py_spy)) if py_spy else None
        self._enabled, self._attached, self._redactor = enabled, attached, redactor
        self._frames = FrameReader(redactor)
        # Forked workers hold the same pipes by the hundred, and sharing them keeps the watcher small.
        self._as_recorded = lru_cache(FILES_SHARED)(lambda file: replace(file, target=redactor.text(file.target)))
        self.is_pausing = False  # It is true while py-spy may have a process paused for a native stack.
        self.profiler = Profiler(self._spy, enabled, redactor)

    def dump(self, process: ProcessInfo) -> ProcessDump:
        pid = process.pid
        stats = {tid: stat for tid in procfs.numbers_in(f"{pid}/task") if (stat := procfs.stat_of(f"{pid}/task/{tid}"))}
        dumped, no_stacks, fix = self._dump(process)
        kept = _few_of_each_stack(dict(zip(thread_keys(pid, dumped, list(stats)), dumped, strict=True)))
        stacks = dict(zip(kept, zip(kept.values(), self._frames.read(pid, [*kept.values()]), strict=True), strict=True))
        active = [tid for tid, stat in stats.items() if tid == pid or stat.state in "RD"]
        others = [] if dumped else list(stats)[: MAX_THREADS if process.python else MAX_THREADS_WITHOUT_STACKS]
        waits = Waits(pid, self._redactor.text)
        threads = [
            self._thread(pid, key, waits, *stacks.get(key, (None, None)))
            for key in dict.fromkeys([pid, *kept, *active[:MAX_THREADS_WITHOUT_STACKS], *others])
            if key in stats or key in stacks
        ]
        files = [self._as_recorded(each) for each in procfs.open_files(pid)]
        return ProcessDump(pid, tuple(threads), tuple(files), no_stacks, fix, len(dumped) - len(kept))

    def native_stack(self, pid: int, key: int) -> NativeStack:
        tids = procfs.numbers_in(f"{pid}/task")
        # py-spy would wait for such a thread, and keep the others frozen meanwhile.
        if not self._spy or any((stat := procfs.stat_of(f"{pid}/task/{t}")) and stat.state in "DTt" for t in tids):
            return NativeStack(pid=pid, failure="it was not safe to pause the process")
        self.is_pausing = True
        try:
            dumped = self._spy.dump_native(pid)
        except DumpFailed as failure:
            return NativeStack(pid=pid, failure=self._redactor.text(str(failure)))
        finally:
            self.is_pausing = False
        thread = dict(zip(thread_keys(pid, dumped, tids), dumped, strict=True)).get(key)
        return NativeStack(pid=pid, frames=native_frames(thread) if thread else [])

    def close(self) -> None:
        if self._spy:
            self._spy.close()

    def _dump(self, process: ProcessInfo) -> tuple[list[DumpedThread], str | None, str | None]:
        if not process.python:
            return [], None, None
        if not self._enabled:
            return [], "stacks.enabled is false", None
        if self._spy is None:
            return [], "py-spy was not found", "Install it beside trainwatch: pip install py-spy"
        if _has_path_that_is_not_utf8(process.pid):
            return [], "py-spy leaves out files whose path is not UTF-8", "Rename that folder to have them"
        try:
            return [each for each in self._spy.dump(process.pid) if not _is_the_probes(each)], None, None
        except DumpFailed as failure:
            if failure.denied and (stat := procfs.stat_of(process.pid)) and stat.rss_bytes:
                return [], "permission denied", ptrace.fix_for_denial(process.pid, self._attached)
            return [], self._redactor.text(str(failure)), None

    def _thread(
        self, pid: int, key: int, waits: Waits, dumped: DumpedThread | None, frames: tuple[Frame, ...] | None
    ) -> Thread:
        task = f"{pid}/task/{key}"
        stat, io = procfs.stat_of(task), procfs.read(f"{task}/io")
        name = dumped.thread_name if dumped else stat and stat.name
        return Thread(
            key,
            name=name and self._redactor.text(name),
            state=stat and stat.state,
            wait=stat and waits.of(key, stat.state),
            cpu_s=stat and stat.cpu_s,
            wakeups=procfs.number(procfs.read(f"{task}/status"), b"voluntary_ctxt_switches"),
            io_bytes=(procfs.number(io, b"rchar") or 0) + (procfs.number(io, b"wchar") or 0) if io else None,
            frames=frames,
            has_gil=bool(dumped and dumped.owns_gil),
        )


def _few_of_each_stack(threads: dict[int, DumpedThread]) -> dict[int, DumpedThread]:
    """A pool of hundreds is mostly in one place. A thread in a place of its own is never left out."""
    if len(threads) <= MAX_THREADS:
        return threads
    alike: dict[tuple[tuple[str, int], ...], list[int]] = {}
    for key in sorted(threads):
        alike.setdefault(tuple((each.filename, each.line) for each in threads[key].frames), []).append(key)
    return {key: threads[key] for keys in alike.values() for key in keys[:MAX_THREADS]}


def _has_path_that_is_not_utf8(pid: int) -> bool:
    """py-spy drops such frames without a word, and what remains would pass for a whole stack."""
    paths = [os.fsencode(procfs.link(f"{pid}/{each}")) for each in ("cwd", "exe")]
    words = procfs.read(f"{pid}/cmdline").split(b"\0")
    paths += [*words[:1], *(each for each in words if each.endswith(b".py"))]
    paths += [each for each in procfs.read(f"{pid}/environ").split(b"\0") if each.startswith(b"PYTHONPATH=")]
    return any(each.decode(errors="ignore").encode() != each for each in paths)


def _is_the_probes(thread: DumpedThread) -> bool:
    return bool(thread.frames) and "/probe/trainwatch_" in thread.frames[-1].filename


def thread_keys(pid: int, dumped: Sequence[DumpedThread], tids: list[int]) -> list[int]:
    """The kernel's id of each thread. Python knows it only from 3.11 on, and only as its own namespace has it."""
    known = {tid: tid for tid in tids}
    if dumped and len(procfs.field(procfs.read(f"{pid}/status"), b"NSpid")) > 1:
        inner = {tid: procfs.field(procfs.read(f"{pid}/task/{tid}/status"), b"NSpid") for tid in tids}
        known = {int(ids[-1]): tid for tid, ids in inner.items() if ids}
    keys = [known.get(each.os_thread_id or 0) or _tid_in_pthread(pid, each.thread_id, known) for each in dumped]
    unknown = [index for index, key in enumerate(keys) if key is None]
    if unknown and pid not in keys:
        keys[next((index for index in unknown if dumped[index].thread_name == "MainThread"), unknown[-1])] = pid
    return [key or each.thread_id for key, each in zip(keys, dumped, strict=True)]


def _tid_in_pthread(pid: int, address: int, known: dict[int, int]) -> int | None:
    """Python's id is the address of the C library's thread structure, which holds the kernel's."""
    data = procfs.memory(pid, address, PTHREAD_BYTES)
    numbers = [number for (number,) in struct.iter_unpack("i", data[: len(data) // 4 * 4])]
    at_glibcs_offsets = [numbers[offset // 4] for offset in (720, 208) if offset // 4 < len(numbers)]
    return next((known[number] for number in at_glibcs_offsets + numbers if number in known), None)
