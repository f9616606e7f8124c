"""Where every thread of the job is, with those in the same place put together."""

from trainwatch.history.history import History
from trainwatch.history.processes import Processes
from trainwatch.history.tracks import Sight, Tracks
from trainwatch.model.incident import ThreadStack
from trainwatch.model.records import Look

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
    return _places(history.processes, history.tracks)


def places_in(processes: Processes, look: Look) -> list[ThreadStack]:
    tracks = Tracks()
    tracks.feed(look)
    return _places(processes, tracks)


def _places(processes: Processes, tracks: Tracks) -> list[ThreadStack]:
    found: dict[tuple[str, ...], ThreadStack] = {}
    not_read = [processes.name(each) for each in processes.live.values() if not tracks.of(each.pid)]
    for process in processes.live.values():
        for track in tracks.of(process.pid):
            sight, name = track.last, processes.name(process)
            if not (sight.frames or track.is_main):
                continue
            frames = [f"{each.file}:{each.line} in {each.name}" for each in reversed(sight.frames)]
            stack = found.setdefault((_doing(sight), *(frames or [name])), ThreadStack([], _doing(sight), frames))
            stack.who.append(name if track.is_main else f"thread {sight.thread.name or track.key} of {name}")
    shown, rest = list(found.values())[:MAX_PLACES], list(found.values())[MAX_PLACES:]
    if rest:
        shown.append(ThreadStack([name for each in rest for name in each.who], f"in {len(rest)} other places"))
    if shown and not_read:
        shown.append(ThreadStack(not_read, "not looked at"))
    return shown


def _doing(sight: Sight) -> str:
    thread = sight.thread
    if thread.state in ("T", "t"):
        return "stopped"
    if thread.wait is None:
        return "running" if thread.state else "in an unknown state"
    return _CALLS.get(thread.wait.call) or f"asleep in {thread.wait.wchan or 'the kernel'}"
