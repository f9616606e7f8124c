"""Gives the probe a safe moment to measure containers in a job that makes no optimizer step of torch's.

A thread checks for the watcher's request once a second, and has the main thread answer between two bytecodes, as a
signal handler would. It is started only beside NumPy or torch, which have threads of their own, and ends at the first
optimizer step, and from Python 3.12 on at the first fork. The syntax is that of Python 3.6.
"""

import _signal  # type: ignore[import-not-found,unused-ignore]
import _thread
import atexit
import os
import sys

MYPY = False
if MYPY:
    from typing import Any  # noqa: F401

    probe = None  # type: Any

_CHECK_EVERY_S = 1.0
_ENDS_WITHIN_S = 1.0
_ALL_SIGNALS = list(range(1, 32)) + list(range(_signal.SIGRTMIN, _signal.SIGRTMAX + 1))


class _Caller(object):
    def __init__(self):
        # type: () -> None
        self.pid = probe.real.getpid()
        self.is_wanted = True
        self.is_pending = False
        self.told_to_end = _thread.allocate_lock()
        self.task = ""  # the thread's folder in /proc, while there is a thread

    def start(self):
        # type: () -> None
        if hasattr(_thread.start_new_thread, "__code__") or not self.is_wanted:
            return  # gevent or eventlet has replaced threads by Python code
        self.told_to_end.acquire()
        # The thread inherits this, so that no signal of the job's is ever delivered to it.
        mask = _signal.pthread_sigmask(_signal.SIG_BLOCK, _ALL_SIGNALS)
        try:
            self.task = "/proc/self"
            _thread.start_new_thread(self.wait_for_requests, ())
        except RuntimeError:  # out of threads
            self.task = ""
        finally:
            _signal.pthread_sigmask(_signal.SIG_SETMASK, mask)
        atexit.register(self.end)
        if sys.version_info >= (3, 12):  # which warns of a fork in a process that has threads
            os.register_at_fork(before=self.end)

    def end(self):
        # type: () -> None
        was_wanted, self.is_wanted = self.is_wanted, False
        if was_wanted and self.task and probe.real.getpid() == self.pid:
            self.told_to_end.release()
            deadline = probe.real.monotonic() + _ENDS_WITHIN_S
            while probe.real.access(self.task, 0) and probe.real.monotonic() < deadline:
                probe.real.sleep(0.0002)

    def wait_for_requests(self):
        # type: () -> None
        try:
            self.task = "/proc/" + probe.real.readlink("/proc/thread-self")
            while not self.told_to_end.acquire(timeout=_CHECK_EVERY_S):
                request = probe.listener.request()
                if request == b"\xff" * 16:  # growth.variables is false
                    return
                if request[:8] == self.pid.to_bytes(8, sys.byteorder) and not self.is_pending:
                    self.call_main_thread(request)
        except Exception:
            pass

    def call_main_thread(self, request):
        # type: (bytes) -> None
        import ctypes

        # Through a function of Python's own, so that what a signal handler raises meanwhile reaches the job.
        add_call, is_true = ctypes.pythonapi["Py_AddPendingCall"], ctypes.pythonapi["PyObject_IsTrue"]
        if all(probe.listener.may_answer(request, frame) for frame in sys._current_frames().values()):
            self.is_pending = True
            if add_call(is_true, ctypes.py_object(self)):
                self.is_pending = False

    def __bool__(self):
        # type: () -> bool
        """This is the pending call. False is its 0, for success."""
        self.is_pending = False
        probe.listener.listen()
        return False


caller = _Caller()
