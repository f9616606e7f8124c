"""Finds new processes by the pids that the kernel has handed out.

Each thread has its own list of children, and a rank has dozens of threads. Few pids are new between two samples.
"""

from trainwatch.sensors import procfs

# A pid is handed out a moment before its process shows in /proc. So the last few of a read are tried again at the next,
# and now and then all children are listed.
TRIED_AGAIN = 8
LIST_ANYWAY_EVERY_READS = 64


class NewPids:
    """Tracks the kernel's last pid from one sample to the next."""

    def __init__(self) -> None:
        self._last_pid: int | None = None
        self._tried_again = 0
        self._reads = 0

    def since_last_read(self, at_most: int) -> range | None:
        """Returns the new pids and thread ids of the whole machine, or None if children must be listed instead."""
        text = procfs.read_line("sys/kernel/ns_last_pid").strip()
        before = self._last_pid
        last = self._last_pid = int(text) if text.isdigit() else None
        self._reads += 1
        tried_again, self._tried_again = self._tried_again, min(TRIED_AGAIN, abs((last or 0) - (before or 0)))
        if not before or not last or self._reads % LIST_ANYWAY_EVERY_READS == 0:
            return None
        has_wrapped = last < before
        return None if has_wrapped or last - before > at_most else range(before + 1 - tried_again, last + 1)
