"""Finds new processes by the pids that the kernel has handed out.

Each thread has its own list of children, and a rank has dozens of threads. Few pids are new between two samples.
"""

from trainwatch.sensors import procfs

LIST_ANYWAY_EVERY_READS = 16  # A pid is handed out a moment before its process shows in /proc, so one can be missed.


class NewPids:
    """Tracks the kernel's last pid from one sample to the next."""

    def __init__(self) -> None:
        self._last_pid: int | None = None
        self._reads = 0

    def since_last_read(self, at_most: int) -> range | None:
        """Returns the new pids and thread ids of the whole machine, or None if children must be listed instead."""
        text = procfs.read_line("sys/kernel/ns_last_pid").strip()
        before = self._last_pid
        last = self._last_pid = int(text) if text.isdigit() else None
        self._reads += 1
        if not before or not last or self._reads % LIST_ANYWAY_EVERY_READS == 0:
            return None
        has_wrapped = last < before
        return None if has_wrapped or last - before > at_most else range(before + 1, last + 1)
