"""Where every thread of the job is, with those in the same place put together."""

from trainwatch.history.history import History
from trainwatch.history.processes import Processes
from trainwatch.history.threads import ThreadHistories, ThreadSample
from trainwatch.model.incident import ThreadStack
from trainwatch.model.records import StackDump

MAX_PLACES = 40
_CALLS = {
    "read": "reading",
    "write": "writing",
    "poll": "waiting for I/O",
    "accept": "waiting for a client",
    "connect": "connecting",
    "open": "opening a file",
    "file": "waiting for storage",
    "sleep": "sleeping",
    "futex": "waiting on a lock, queue or event",
    "child": "waiting for a child",
    "flock": "waiting for a file lock",
    "frozen": "frozen",
}


def places(history: History) -> list[ThreadStack]:
    return _places(history.processes, history.threads)


def places_in(processes: Processes, dump: StackDump) -> list[ThreadStack]:
    threads = ThreadHistories()
    threads.feed(dump)
    return _places(processes, threads)


def _places(processes: Processes, threads: ThreadHistories) -> list[ThreadStack]:
    found: dict[tuple[str, ...], ThreadStack] = {}
    not_read = [processes.name(each) for each in processes.live.values() if not threads.of(each.pid)]
    for process in processes.live.values():
        for thread_history in threads.of(process.pid):
            sample, name = thread_history.last, processes.name(process)
            if not (sample.frames or thread_history.is_main):
                continue
            frames = [f"{each.file}:{each.line} in {each.name}" for each in reversed(sample.frames)]
            stack = found.setdefault((_doing(sample), *(frames or [name])), ThreadStack([], _doing(sample), frames))
            stack.who.append(
                name if thread_history.is_main else f"thread {sample.thread.name or thread_history.key} of {name}"
            )
    shown, rest = list(found.values())[:MAX_PLACES], list(found.values())[MAX_PLACES:]
    if rest:
        shown.append(ThreadStack([name for each in rest for name in each.who], f"in {len(rest)} other places"))
    if shown and not_read:
        shown.append(ThreadStack(not_read, "not looked at"))
    return shown


def _doing(sample: ThreadSample) -> str:
    thread = sample.thread
    if thread.state in ("T", "t"):
        return "stopped"
    if thread.wait is None:
        return "running" if thread.state else "in an unknown state"
    return _CALLS.get(thread.wait.call) or f"asleep in {thread.wait.wchan or 'the kernel'}"
