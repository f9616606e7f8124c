"""Gives the probe a safe moment to measure containers in a job that makes no optimizer step of torch's.

A thread checks for the watcher's request once a second, and has the main thread answer between two bytecodes, as a
signal handler would. It is started only beside NumPy or torch, which have threads of their own, and ends at the first
optimizer step. The syntax is that of Python 3.6.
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
_ENDS_WITHIN_S = 0.2


class _Caller(object):
    def __init__(self):
        # type: () -> None
        self.pid = probe.real.getpid()
        self.new_thread, self.new_lock = _thread.start_new_thread, _thread.allocate_lock
        self.is_wanted = True
        self.is_pending = False
        self.told_to_end = None  # type: Any
        self.task = ""

    def start(self):
        # type: () -> None
        if hasattr(self.new_thread, "__code__"):
            return  # gevent or eventlet has replaced threads by Python code
        self.resume()
        atexit.register(self.pause)
        if sys.version_info >= (3, 12):  # which warns of a fork in a process that has threads
            os.register_at_fork(before=self.pause, after_in_parent=self.resume)

    def end(self):
        # type: () -> None
        self.is_wanted = False

    def resume(self):
        # type: () -> None
        if self.is_wanted and self.told_to_end is None and probe.real.getpid() == self.pid:
            self.told_to_end, self.task = self.new_lock(), "/proc/self"
            self.told_to_end.acquire()
            # The thread inherits this, so that no signal of the job's is ever delivered to it.
            mask = _signal.pthread_sigmask(_signal.SIG_BLOCK, range(1, 32))
            try:
                self.new_thread(self.wait_for_requests, (self.told_to_end,))
            except RuntimeError:  # out of threads
                self.task = ""
            finally:
                _signal.pthread_sigmask(_signal.SIG_SETMASK, mask)

    def pause(self):
        # type: () -> None
        told_to_end, self.told_to_end = self.told_to_end, None
        if told_to_end is not None and probe.real.getpid() == self.pid:
            told_to_end.release()
            deadline = probe.real.monotonic() + _ENDS_WITHIN_S
            while probe.real.access(self.task, 0) and probe.real.monotonic() < deadline:
                probe.real.sleep(0.0002)

    def wait_for_requests(self, told_to_end):
        # type: (Any) -> None
        try:
            _signal.pthread_sigmask(_signal.SIG_BLOCK, range(_signal.SIGRTMIN, _signal.SIGRTMAX + 1))
            self.task = "/proc/" + probe.real.readlink("/proc/thread-self")
            while self.is_wanted and not told_to_end.acquire(timeout=_CHECK_EVERY_S):
                request = probe.listener.request()
                if request == b"\xff" * 16:  # growth.variables is false
                    self.end()
                elif request[:8] == self.pid.to_bytes(8, sys.byteorder) and not self.is_pending:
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
