"""A thread of the probe's own, which checks for the watcher's requests. The syntax is that of Python 3.6.

The job does not notice it: `threading` does not list it, it takes no signal, and it is gone before Python exits.
"""

import _signal  # type: ignore[import-not-found,unused-ignore]
import _thread

MYPY = False
if MYPY:
    from typing import Any, Callable  # noqa: F401

    probe = None  # type: Any

_ENDS_WITHIN_S = 1.0  # The job waits no longer than this for the thread to end.
_END_POLL_S = 0.0002  # The job's fork or first step is waiting, so the pause is very short.
# The C library keeps the signals between 31 and SIGRTMIN for itself.
_ALL_SIGNALS = list(range(1, 32)) + list(range(_signal.SIGRTMIN, _signal.SIGRTMAX + 1))


class PollingThread(object):
    """Calls `check` at intervals, for as long as `is_wanted` says so."""

    def __init__(self, every_s, is_wanted, check):
        # type: (float, Callable[[], bool], Callable[[], None]) -> None
        self._every_s, self._is_wanted, self._check = every_s, is_wanted, check
        self._pid = 0  # The thread runs in this process. A fork does not copy it.
        self._end_signal = None  # type: Any
        self._task_folder = ""  # This is the thread's folder in /proc.

    def start(self):
        # type: () -> None
        is_replaced = hasattr(_thread.start_new_thread, "__code__")  # gevent and eventlet put Python code there.
        if is_replaced or self._pid == probe.real.getpid() or not self._is_wanted():
            return
        self._pid, self._task_folder = probe.real.getpid(), "/proc/self"
        end_signal = self._end_signal = _thread.allocate_lock()
        end_signal.acquire()
        # The thread inherits this, so that no signal of the job's is ever delivered to it.
        mask = _signal.pthread_sigmask(_signal.SIG_BLOCK, _ALL_SIGNALS)
        try:
            _thread.start_new_thread(self._run, (end_signal,))
        except RuntimeError:  # The process may have no more threads.
            if probe.is_jobs_exception():
                raise
            self._pid = 0
        finally:
            _signal.pthread_sigmask(_signal.SIG_SETMASK, mask)

    def end(self):
        # type: () -> None
        """Ends the thread, and waits until the kernel no longer lists it."""
        pid, self._pid = self._pid, 0
        if pid == probe.real.getpid():
            self._end_signal.release()
            deadline = probe.real.monotonic() + _ENDS_WITHIN_S
            while probe.real.access(self._task_folder, 0) and probe.real.monotonic() < deadline:
                probe.real.sleep(_END_POLL_S)

    def _run(self, end_signal):
        # type: (Any) -> None
        try:
            self._task_folder = "/proc/" + probe.real.readlink("/proc/thread-self")
            while not end_signal.acquire(timeout=self._every_s):
                if not self._is_wanted():
                    self._pid = 0
                    self.start()  # It may have been wanted again just now, by a caller that found it still running.
                    return
                self._check()
        except Exception:
            pass
