"""Takes a stack dump of a process: py-spy's stacks, joined to what the kernel says about each thread."""

import os
from functools import lru_cache

from msgspec.structs import replace

from trainwatch.ecosystem.libraries import torch
from trainwatch.model.records import NativeStack, ProcessInfo
from trainwatch.model.stacks import Frame, ProcessDump, Task, Thread
from trainwatch.parse.redact import Redactor
from trainwatch.sensors import procfs, ptrace
from trainwatch.sensors.frames import FrameReader, native_frames
from trainwatch.sensors.notebooks import Cells
from trainwatch.sensors.profiles import Profiler
from trainwatch.sensors.pyspy import HOW_TO_INSTALL, DumpedFrame, DumpedThread, DumpFailed, PySpy
from trainwatch.sensors.tasks import TaskRequests
from trainwatch.sensors.thread_ids import thread_keys
from trainwatch.sensors.waits import Waits

MAX_THREADS_PER_STACK = 64  # This and the next bound the size of a dump, in a process with hundreds of threads.
MAX_THREADS_WITHOUT_STACKS = 12
MAX_CACHED_FILES = 4096  # This bounds the memory of the cache.


class StackDumper:
    """Dumps processes. Where py-spy fails, a dump still has what the kernel shows."""

    def __init__(
        self,
        py_spy: bytes | None,
        enabled: bool,
        attached: bool,
        redactor: Redactor,
        cells: Cells | None = None,
        tasks: TaskRequests | None = None,
    ) -> None:
        """`cells` and `tasks` need the probe."""
        self.cells, self._tasks = cells or Cells(), tasks
        self._spy = PySpy(os.fsdecode(py_spy)) if py_spy else None
        self._enabled, self._attached, self._redactor = enabled, attached, redactor
        self._frames = FrameReader(redactor, self.cells)
        # Forked workers hold the same pipes by the hundred, and sharing them keeps the watcher small.
        self._as_recorded = lru_cache(MAX_CACHED_FILES)(lambda file: replace(file, target=redactor.text(file.target)))
        self.is_pausing = False  # It is true while py-spy may have a process paused for a native stack.
        self.profiler = Profiler(self._spy, enabled, redactor, self.cells)

    def dump(self, process: ProcessInfo) -> ProcessDump:
        pid = process.pid
        stats = {tid: stat for tid in procfs.numbers_in(f"{pid}/task") if (stat := procfs.stat_of(f"{pid}/task/{tid}"))}
        dumped, no_stacks, fix = self._python_stacks(process)
        kept = _few_of_each_stack(dict(zip(thread_keys(pid, dumped, list(stats)), dumped, strict=True)))
        self.cells.read_running(pid, dumped)
        frames = dict(zip(kept, self._frames.read(pid, list(kept.values())), strict=True))
        active = [tid for tid, stat in stats.items() if tid == pid or stat.state in "RD"]
        keys = [pid, *kept, *active[:MAX_THREADS_WITHOUT_STACKS]]
        if not dumped:
            keys += list(stats)[: MAX_THREADS_PER_STACK if process.python else MAX_THREADS_WITHOUT_STACKS]
        waits = Waits(pid, self._redactor.text)
        threads = [
            self._thread(pid, key, waits, kept.get(key), frames.get(key))
            for key in dict.fromkeys(keys)
            if key in stats or key in kept
        ]
        threads = self._with_tasks(pid, threads, kept)
        files = [self._as_recorded(file) for file in procfs.open_files(pid)]
        return ProcessDump(pid, tuple(threads), tuple(files), no_stacks, fix, len(dumped) - len(kept))

    def native_stack(self, pid: int, key: int) -> NativeStack:
        """Returns one thread's native stack. This pauses the whole process for a moment."""
        tids = procfs.numbers_in(f"{pid}/task")
        # py-spy would wait for a stopped or uninterruptible thread, and keep the others frozen meanwhile.
        stats = (procfs.stat_of(f"{pid}/task/{tid}") for tid in tids)
        if not self._spy or any(stat and stat.state in "DTt" for stat in stats):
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

    def _with_tasks(self, pid: int, threads: list[Thread], dumped: dict[int, DumpedThread]) -> list[Thread]:
        """Adds the suspended tasks to each thread that runs an event loop."""
        loops = {dumped[thread.key].thread_id: thread.key for thread in threads if thread.key in dumped}
        sent = [task for task in self._tasks.latest(pid) if task.thread in loops] if loops and self._tasks else []
        if not sent:
            return threads
        stacks = [[DumpedFrame(function, file, line) for file, function, line in task.frames[::-1]] for task in sent]
        tasks: dict[int, list[Task]] = {}
        for task, frames in zip(sent, self._frames.read(pid, [DumpedThread(0, s) for s in stacks]), strict=True):
            described = Task(frames, task.count, round(task.waited_s, 1), task.is_awaited, task.error)
            tasks.setdefault(loops[task.thread], []).append(described)
        return [replace(thread, tasks=tuple(tasks.get(thread.key, ()))) for thread in threads]

    def _python_stacks(self, process: ProcessInfo) -> tuple[list[DumpedThread], str | None, str | None]:
        """Returns py-spy's threads, why there are none, and what the user can do about that."""
        if not process.python:
            return [], None, None
        if not self._enabled:
            return [], "stacks.enabled is false", None
        if self._spy is None:
            return [], "py-spy was not found", HOW_TO_INSTALL
        if _has_path_that_is_not_utf8(process.pid):
            return [], "py-spy leaves out files whose path is not UTF-8", "Rename that folder to get stacks"
        try:
            return [thread for thread in self._spy.dump(process.pid) if not _is_probe_thread(thread)], None, None
        except DumpFailed as failure:
            if failure.denied and (stat := procfs.stat_of(process.pid)) and stat.rss_bytes:
                return [], "permission denied", ptrace.fix_for_denial(process.pid, self._attached)
            return [], self._redactor.text(str(failure)), None

    def _thread(
        self, pid: int, key: int, waits: Waits, dumped: DumpedThread | None, frames: tuple[Frame, ...] | None
    ) -> Thread:
        task = f"{pid}/task/{key}"
        stat = procfs.stat_of(task)
        name = dumped.thread_name if dumped else stat.name if stat else None
        if stat and stat.name.startswith(torch.DEVICE_THREAD_PREFIX):
            name = stat.name  # Python has no name for it, or one like Dummy-1.
        return Thread(
            key,
            name=name and self._redactor.text(name),
            state=stat.state if stat else None,
            wait=waits.of(key, stat.state) if stat else None,
            cpu_s=stat.cpu_s if stat else None,
            wakeups=procfs.number(procfs.read(f"{task}/status"), b"voluntary_ctxt_switches"),
            io_bytes=procfs.transferred_bytes(task),
            frames=frames,
            has_gil=bool(dumped and dumped.owns_gil),
        )


def _few_of_each_stack(threads: dict[int, DumpedThread]) -> dict[int, DumpedThread]:
    """Thins out large pools of threads with the same stack. A thread with a unique stack is always kept."""
    if len(threads) <= MAX_THREADS_PER_STACK:
        return threads
    alike: dict[tuple[tuple[str, int], ...], list[int]] = {}
    for key in sorted(threads):
        alike.setdefault(tuple((frame.filename, frame.line) for frame in threads[key].frames), []).append(key)
    return {key: threads[key] for keys in alike.values() for key in keys[:MAX_THREADS_PER_STACK]}


def _has_path_that_is_not_utf8(pid: int) -> bool:
    """Detects a path whose frames py-spy would silently drop, leaving a stack that looks complete."""
    paths = [os.fsencode(procfs.link(f"{pid}/{link}")) for link in ("cwd", "exe")]
    words = procfs.read(f"{pid}/cmdline").split(b"\0")
    paths += [*words[:1], *(word for word in words if word.endswith(b".py"))]
    paths += [
        variable for variable in procfs.read(f"{pid}/environ").split(b"\0") if variable.startswith(b"PYTHONPATH=")
    ]
    return any(path.decode(errors="ignore").encode() != path for path in paths)


def _is_probe_thread(thread: DumpedThread) -> bool:
    return bool(thread.frames) and "/probe/trainwatch_" in thread.frames[-1].filename
