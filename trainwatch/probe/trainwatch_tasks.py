"""Tells the watcher where asyncio's suspended tasks are, since they are on no stack. The syntax is that of Python 3.6.

A thread checks for the watcher's request while an event loop runs. The loop itself is not used, because its wakeups
show the watcher whether anything arrives.
"""

import _thread
import atexit
import os
import sys

MYPY = False
if MYPY:
    from typing import Any  # noqa: F401

    from trainwatch.probe import trainwatch_layout as layout

    probe = None  # type: Any

# This imports json. If the thread did so to send an answer, a fork might copy the lock of that import.
probe.load("trainwatch_messages")

_CHECK_EVERY_S = 0.5  # A stall needs several stack dumps, so an answer that comes with a later one is in time.


def follow_loops(base_events):
    # type: (Any) -> None
    """Wraps a function that every loop calls as it starts and stops. That returns at once, so no stack shows ours."""
    set_running_loop = base_events.events._set_running_loop
    reporter = _Reporter()

    def set_and_follow(loop):
        # type: (Any) -> None
        set_running_loop(loop)
        try:
            reporter.note(loop)
        except Exception:
            if probe.is_jobs_exception():
                raise

    base_events.events._set_running_loop = set_and_follow
    vars(sys.modules["asyncio"])["_set_running_loop"] = set_and_follow  # uvloop takes it from here.
    atexit.register(reporter.thread.end)
    if sys.version_info >= (3, 12):  # It warns of a fork in a process that has threads.
        os.register_at_fork(before=reporter.thread.end, after_in_parent=reporter.thread.start)


class _Reporter(object):
    """Answers the watcher's requests for as long as any event loop runs."""

    def __init__(self):
        # type: () -> None
        self.pid = probe.real.getpid()
        self.loops = {}  # type: Any  # These are the running loops, by Python's id of their thread.
        self.answered = b""
        self.tasks = probe.load("trainwatch_task_stacks").Tasks()
        self.thread = probe.load("trainwatch_thread").PollingThread(
            _CHECK_EVERY_S, lambda: bool(self.loops), self.check
        )

    def note(self, loop):
        # type: (Any) -> None
        if self.pid != probe.real.getpid():  # The loops of a parent do not run in its fork.
            self.pid, self.loops = probe.real.getpid(), {}
        if loop is None:
            self.loops.pop(_thread.get_ident(), None)
        else:
            self.loops[_thread.get_ident()] = loop
            self.thread.start()

    def check(self):
        # type: () -> None
        table = probe.open_table()
        try:
            request = probe.real.pread(table, layout.NUMBER_BYTES, layout.tasks_request_at(self.pid))
        finally:
            probe.real.close(table)
        if request != self.answered and any(request):
            self.answered = request
            try:
                probe.send("tasks", self.tasks.describe(list(self.loops.items())))
            except Exception:  # A task has changed meanwhile, or the pipe is full. The next request may do better.
                if probe.is_jobs_exception():
                    raise
