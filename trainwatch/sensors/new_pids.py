"""Finding new processes by the pids that the kernel has handed out.

Each thread has its own list of children, and a rank has dozens of threads. Few pids are new between two samples.
"""

from trainwatch.sensors import procfs

LIST_ANYWAY_EVERY = 16  # a pid is handed out a moment before its process shows in /proc


class NewPids:
    def __init__(self) -> None:
        self._last_pid: int | None = None
        self._reads = 0

    def since_last_read(self, at_most: int) -> range | None:
        """On the whole machine, threads included. None if the children must be listed instead."""
        text = procfs.read_line("sys/kernel/ns_last_pid").strip()
        before, last = self._last_pid, int(text) if text.isdigit() else None
        self._last_pid, self._reads = last, self._reads + 1
        if not (before and last) or not 0 <= last - before <= at_most or self._reads % LIST_ANYWAY_EVERY == 0:
            return None
        return range(before + 1, last + 1)
