"""Gives the probe a safe moment for a heap scan in a job that never steps a torch optimizer.

A thread checks for the watcher's request once a second, and has the main thread answer between two bytecodes, as a
signal handler would. It is started only beside NumPy or torch, which have threads of their own, and ends at the first
step of a torch optimizer, and from Python 3.12 on at the first fork. The syntax is that of Python 3.6.
"""

import atexit
import os
import sys

MYPY = False
if MYPY:
    from typing import Any  # noqa: F401

    from trainwatch.probe import trainwatch_layout as layout

    probe = None  # type: Any

_listener = probe.load("trainwatch_listener").listener

_CHECK_EVERY_S = 1.0  # Each check takes the GIL from the job for a moment, and a heap scan is not urgent.


class _Caller(object):
    """Owns the thread that waits for requests."""

    def __init__(self):
        # type: () -> None
        self.is_wanted = True
        self.is_pending = False
        self.thread = probe.load("trainwatch_thread").PollingThread(_CHECK_EVERY_S, lambda: self.is_wanted, self.check)

    def start(self):
        # type: () -> None
        self.thread.start()
        atexit.register(self.end)
        if sys.version_info >= (3, 12):  # It warns of a fork in a process that has threads.
            os.register_at_fork(before=self.end)

    def end(self):
        # type: () -> None
        """Ends the thread for good."""
        self.is_wanted = False
        self.thread.end()

    def check(self):
        # type: () -> None
        request = _listener.request()
        if request == layout.SCANS_ARE_OFF:
            self.is_wanted = False
        elif _listener.is_for(probe.real.getpid(), request) and not self.is_pending:
            self.call_main_thread(request)

    def call_main_thread(self, request):
        # type: (bytes) -> None
        """Asks Python to evaluate bool(self) in the main thread, as soon as that is between two bytecodes."""
        import ctypes

        # The call goes through a function of Python's own, so that a signal handler's exception reaches the job.
        add_pending_call = ctypes.pythonapi["Py_AddPendingCall"]
        is_true = ctypes.pythonapi["PyObject_IsTrue"]
        if all(_listener.may_answer(request, frame) for frame in sys._current_frames().values()):
            self.is_pending = True
            has_failed = add_pending_call(is_true, ctypes.py_object(self))
            if has_failed:
                self.is_pending = False

    def __bool__(self):
        # type: () -> bool
        """Runs as the pending call. It returns False, which Python takes as the 0 that means success."""
        self.is_pending = False
        _listener.listen()
        return False


caller = _Caller()
