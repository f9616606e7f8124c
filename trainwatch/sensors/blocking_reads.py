"""Reads many things of which any may hang, such as a stuck process's command line or a folder on a lost mount."""

import contextlib
import os
import pickle
import threading
from collections import deque
from collections.abc import Callable, Hashable, Iterable
from typing import TypeVar

from trainwatch.sensors import procfs

Item = TypeVar("Item", bound=Hashable)
Result = TypeVar("Result")

# After a first read has hung, its neighbours are likely to hang as well. They then wait side by side.
MAX_THREADS = 64


def read_each(items: Iterable[Item], read: Callable[[Item], Result], stuck_after_s: float) -> dict[Item, Result]:
    """Returns the results in the order of the items, without those whose read hangs or raises OSError.

    A read that only lacks CPU time is waited for, so that a busy machine gives the same answer as an idle one.
    """
    in_order = list(items)
    waiting = deque(in_order)
    results: dict[Item, Result] = {}
    bugs: list[Exception] = []

    def work() -> None:
        while True:
            try:
                item = waiting.popleft()
            except IndexError:
                return
            try:
                with contextlib.suppress(OSError):
                    results[item] = read(item)
            except Exception as error:  # The caller's thread raises it.
                bugs.append(error)

    count = 1
    while waiting:
        threads = [threading.Thread(target=work, daemon=True) for _ in range(count)]
        for thread in threads:
            thread.start()
        _wait_while_moving(threads, lambda: len(waiting) + len(in_order) - len(results), stuck_after_s)
        count = min(len(waiting), MAX_THREADS)
    if bugs:
        raise bugs[0]
    return {item: results[item] for item in in_order if item in results}


def read_each_apart(items: Iterable[Item], read: Callable[[Item], Result], stuck_after_s: float) -> dict[Item, Result]:
    """Does the same in a child process, for reads on a file system.

    A thread that waits behind another program's lookup on a lost mount cannot be killed. Its process then never ends,
    and holds its output open.
    """
    if not (items := list(items)):
        return {}
    from_child, to_parent = os.pipe()
    if child := os.fork():
        os.close(to_parent)
        with open(from_child, "rb") as pipe:
            outcome: dict[Item, Result] | Exception = pickle.load(pipe)
        threading.Thread(target=_reap, args=[child], daemon=True).start()
        if isinstance(outcome, Exception):
            raise outcome
        return outcome
    try:
        for fd in (0, 1, 2):
            os.dup2(os.open(os.devnull, os.O_RDWR), fd)
        try:
            outcome = read_each(items, read, stuck_after_s)
        except Exception as error:  # The parent raises it.
            outcome = error
        with open(to_parent, "wb") as answer:
            pickle.dump(outcome, answer)
    finally:
        os._exit(0)


def _reap(child: int) -> None:
    with contextlib.suppress(ChildProcessError):  # SIGCHLD may be ignored.
        os.waitpid(child, 0)


def _wait_while_moving(threads: list[threading.Thread], work_left: Callable[[], int], stuck_after_s: float) -> None:
    while alive := [thread for thread in threads if thread.is_alive()]:
        before = work_left()
        alive[0].join(stuck_after_s)
        if alive[0].is_alive() and all(map(_sleeps, alive)) and work_left() == before:
            return


def _sleeps(thread: threading.Thread) -> bool:
    """Says whether the thread waits for something other than a core, or for this one to let go of the interpreter."""
    stats = [procfs.stat_of(f"self/task/{thread.native_id}") for _ in range(3)]
    return all(stat is None or stat.state != "R" for stat in stats)
