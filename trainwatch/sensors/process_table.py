"""Lists the user's processes on this machine, and how they descend from each other."""

import contextlib
import os
import time
from collections.abc import Collection, Iterable, Iterator

from trainwatch.sensors import procfs
from trainwatch.sensors.blocking_reads import read_each

# A process's command line, environment and maps are read under its memory lock, which a stuck process may hold.
STUCK_AFTER_S = 0.15


def users_pids() -> list[int]:
    """Returns the pids of this user's processes. Under sudo, those of the user who called it count too."""
    pids = []
    if all_pids := procfs.numbers_in(""):
        caller = os.environ.get("SUDO_UID", "") if os.geteuid() == 0 else ""
        users = {os.geteuid(), *([int(caller)] if caller.isdecimal() else [])}
        for pid in all_pids:
            with contextlib.suppress(OSError):
                if os.stat(f"/proc/{pid}").st_uid in users:
                    pids.append(pid)
    return pids


class ProcessTable:
    """Holds the living processes of one moment, oldest first."""

    def __init__(self) -> None:
        stats = [(pid, stat) for pid in users_pids() if (stat := procfs.stat_of(pid)) and not stat.has_ended]
        self.stats = dict(sorted(stats, key=lambda entry: (entry[1].start_ticks, entry[0])))
        self.stuck: set[int] = set()
        self._commands: dict[int, list[str]] = {}
        self._children: dict[int, list[int]] = {}
        for pid, stat in self.stats.items():
            self._children.setdefault(stat.parent, []).append(pid)

    def children(self, pid: int) -> list[int]:
        return self._children.get(pid, [])

    def ancestors(self, pid: int) -> Iterator[int]:
        """Yields the parent, its parent and so on, as far as they are the user's."""
        seen = {pid}  # A pid that was reused during the scan could close a circle.
        while pid in self.stats and (pid := self.stats[pid].parent) in self.stats and pid not in seen:
            seen.add(pid)
            yield pid

    def family(self, roots: Iterable[int], without: Collection[int] = ()) -> list[int]:
        """Returns the roots and all below them, parents first. The families of `without` are left out."""
        family = [pid for pid in roots if pid in self.stats]
        seen = set(family)
        for pid in family:
            children = [child for child in self.children(pid) if child not in seen and child not in without]
            seen.update(children)
            family += children
        return family

    def age_s(self, pid: int) -> float:
        return max(0.0, time.clock_gettime(time.CLOCK_BOOTTIME) - self.stats[pid].start_ticks / procfs.TICKS_PER_S)

    def commands(self, pids: Iterable[int]) -> dict[int, list[str]]:
        """Returns the command lines. That of a process which is stuck is empty, and is not asked for again."""
        pids = list(pids)
        unread = [pid for pid in pids if pid not in self._commands and pid not in self.stuck]
        self._commands |= read_each(unread, procfs.command_of, STUCK_AFTER_S)
        self.stuck.update(pid for pid in unread if pid not in self._commands)
        return {pid: self._commands.get(pid, []) for pid in pids}

    def command(self, pid: int) -> list[str]:
        return self.commands([pid])[pid]
