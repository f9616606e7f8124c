"""Answers requests for a heap scan, but only at a safe moment: in the job's thread, between two of its calls.

It reads the switches for debugging at the same moments. The syntax is that of Python 3.6.
"""

import struct
import sys

MYPY = False
if MYPY:
    from typing import Any  # noqa: F401

    from trainwatch.probe import trainwatch_layout as layout

    probe = None  # type: Any

_LISTEN_EVERY_S = 0.5  # A check takes too long for every step of a fast job.


class _Listener(object):
    def __init__(self):
        # type: () -> None
        self.next_check_at = 0.0
        self.answered = b""
        self.mapped = None  # type: Any

    def listen(self):
        # type: () -> None
        """Answers a waiting request. Most calls only read the clock, so it may be called at every step."""
        try:
            if probe.real.monotonic() >= self.next_check_at:
                self.next_check_at = probe.real.monotonic() + _LISTEN_EVERY_S
                probe.load("trainwatch_switches").check()  # This comes first, since it works without the table too.
                self.answer()
        except Exception:
            if probe.is_jobs_exception():
                raise

    def map_table(self):
        # type: () -> Any
        """Returns the start of the table as memory. That keeps a descriptor, so only a process that steps does it."""
        import mmap

        fd = probe.open_table()
        try:
            self.mapped = memoryview(mmap.mmap(fd, layout.SCAN_ANSWER_AT))
        finally:
            probe.real.close(fd)
        return self.mapped

    def request(self):
        # type: () -> bytes
        if self.mapped is not None:
            return bytes(self.mapped[layout.SCAN_REQUEST_AT :])
        table = probe.open_table()
        try:
            return bytes(probe.real.pread(table, layout.SCAN_REQUEST_BYTES, layout.SCAN_REQUEST_AT))
        finally:
            probe.real.close(table)

    def is_for(self, pid, request):
        # type: (int, bytes) -> bool
        requested_pid, _ = struct.unpack(layout.SCAN_REQUEST_FORMAT, request)
        return bool(requested_pid == pid)

    def may_answer(self, request, frame):
        # type: (bytes, Any) -> bool
        """Decides whether the request is new and for this process, and whether a scan is safe below this frame."""
        if request == self.answered or not any(request) or not self.is_for(probe.real.getpid(), request):
            return False
        while frame is not None:
            if frame.f_code.co_filename.endswith("/_dynamo/eval_frame.py"):  # torch.compile would compile the scan.
                return False
            frame = frame.f_back
        return True

    def answer(self):
        # type: () -> None
        request = self.request()
        if not self.may_answer(request, sys._getframe()):
            return
        self.answered = request
        _, serial = struct.unpack(layout.SCAN_REQUEST_FORMAT, request)
        heap_scan = probe.load("trainwatch_heap_scan")
        text = heap_scan.encode(*heap_scan.scan(sys._getframe(1)))
        table = probe.open_table()
        try:
            probe.real.pwrite(table, text, layout.SCAN_TEXT_AT)
            probe.real.pwrite(table, struct.pack(layout.SCAN_ANSWER_FORMAT, serial, len(text)), layout.SCAN_ANSWER_AT)
        finally:
            probe.real.close(table)


listener = _Listener()
