"""Reads the limits that the job's cgroups set, in version 1 and version 2. Any ancestor's limit applies too."""

import os
import re
from typing import NamedTuple

from trainwatch.model.usage import Headroom
from trainwatch.sensors.procfs import PAGE_BYTES

NO_LIMIT_ABOVE_BYTES = 1 << 60  # Version 1 shows "no limit" as a number near 2**63.

_THROTTLED_UNITS_PER_S = {"throttled_usec": 1e6, "throttled_time": 1e9}


class Cgroup(NamedTuple):
    """One cgroup's folder."""

    name: str
    folder: str
    is_v1: bool

    def text(self, file: str) -> str:
        return read_text(f"{self.folder}/{file}")

    def number(self, file: str) -> int | None:
        """Returns the number in a file, or None if it is unreadable or means "no limit"."""
        text = self.text(file).strip()
        return int(text) if text.isdigit() and int(text) < NO_LIMIT_ABOVE_BYTES else None

    def table(self, file: str) -> dict[str, int]:
        return table_in(self.text(file))


class Cgroups:
    """The cgroups of one process, with their limits as they were at construction. Tests pass a copy as `root`."""

    def __init__(self, pid: int, root: str = "") -> None:
        self.unseen: list[str] = []
        self._root = root
        entries = [line.split(":", 2) for line in read_text(f"{root}/proc/{pid}/cgroup").splitlines()]
        self._paths = {name: entry[2] for entry in entries if len(entry) == 3 for name in entry[1].split(",")}
        self._mounts = [
            line.split() for line in read_text(f"{root}/proc/self/mountinfo").splitlines() if " - cgroup" in line
        ]
        self.memory = self.chain("memory")
        limits = {group: self._memory_limit(group) for group in self.memory}
        self._memory_limits = {group: limit for group, limit in limits.items() if limit}
        self._quotas = {group: cores for group in self.chain("cpu") if (cores := _quota(group))}
        if not self.memory:
            self.unseen.append("the cgroup's memory limit: the job's cgroup is not mounted here")

    @property
    def memory_limit_bytes(self) -> int | None:
        return min(self._memory_limits.values(), default=None)

    def chain(self, controller: str) -> list[Cgroup]:
        """Returns the process's own cgroup for this controller, and then its ancestors as far as they are mounted."""
        is_v1 = controller in self._paths
        path = self._paths.get(controller if is_v1 else "")
        if not path:
            return []
        for mount in reversed(self._mounts):
            # A line of mountinfo has the mounted branch at index 3, the mount point at 4, and the controllers last.
            has_controller = controller in mount[-1].split(",") if is_v1 else "cgroup2" in mount[6:]
            branch, point = mount[3].rstrip("/"), self._root + mount[4]
            below = _ancestry_below(branch, path) if has_controller else []
            if below and os.path.isdir(point + below[0]):
                return [Cgroup(branch + relative or "/", point + relative, is_v1) for relative in below]
        return []

    def oom_kills(self) -> int | None:
        """Returns how many processes of the cgroup the kernel has killed for lack of memory."""
        for group in self.memory:
            kills = group.table("memory.oom_control" if group.is_v1 else "memory.events").get("oom_kill")
            if kills is not None:
                return kills
        return None

    def headroom(self, machine: Headroom | None) -> tuple[Headroom | None, list[str]]:
        """Returns the least free memory among the machine and the cgroups, and what could not be read."""
        rooms = [machine] if machine else []
        unseen = []
        for group, limit in self._memory_limits.items():
            if room := _headroom_in(group, limit):
                rooms.append(room)
            else:
                unseen.append(f"how much of its memory limit cgroup {group.name} uses: its files cannot be read")
        return min(rooms, key=lambda room: room.room_bytes, default=None), unseen

    def tasks_left(self) -> int | None:
        """Returns how many more threads and processes the tightest pids.max allows."""
        counts = [(group.number("pids.max"), group.number("pids.current")) for group in self.chain("pids")]
        return min((limit - now for limit, now in counts if limit is not None and now is not None), default=None)

    def cpu_quota(self) -> tuple[float | None, float | None]:
        """Returns the smallest CPU quota in cores, and the total time for which quotas have throttled the job."""
        if not self._quotas:
            return None, None
        stats = [group.table("cpu.stat") for group in self._quotas]
        times = [stat[key] / per_s for stat in stats for key, per_s in _THROTTLED_UNITS_PER_S.items() if key in stat]
        return min(self._quotas.values()), sum(times) if times else None

    def pressure_s(self, resource: str) -> float | None:
        """Returns the total time in which some task of the job's own cgroup waited for the resource."""
        # The root cgroup stands for the whole machine, unless it has a limit: then it is a container's own.
        own = [group for group in self.memory[:1] if group.name != "/" or self._memory_limits]
        return stalled_s(own[0].text(f"{resource}.pressure"), "some") if own else None

    def _memory_limit(self, group: Cgroup) -> int | None:
        file = "memory.limit_in_bytes" if group.is_v1 else "memory.max"
        if os.path.lexists(f"{group.folder}/{file}") and not re.fullmatch(r"(max|\d+)\s*", group.text(file)):
            self.unseen.append(f"the memory limit of cgroup {group.name}: {file} cannot be read")
        limits = [group.number(file), group.number("memory.high")]  # Above `high`, the job almost stands still.
        if group.is_v1 and group is self.memory[-1]:  # This covers ancestors that a container cannot see.
            limits.append(group.table("memory.stat").get("hierarchical_memory_limit"))
        return min((limit for limit in limits if limit and limit < NO_LIMIT_ABOVE_BYTES), default=None)


def _ancestry_below(branch: str, path: str) -> list[str]:
    """Returns `path` and its ancestors, relative to the mounted branch. A container mounts only its own branch."""
    parts = path.removeprefix(branch).rstrip("/").split("/")
    if not f"{path}/".startswith(f"{branch}/") or ".." in parts:
        return []
    return ["/".join(parts[:depth]) for depth in range(len(parts), 0, -1)]


def _headroom_in(group: Cgroup, limit_bytes: int) -> Headroom | None:
    used_bytes = group.number("memory.usage_in_bytes" if group.is_v1 else "memory.current")
    stat = group.table("memory.stat")
    caches = ("total_active_file", "total_inactive_file") if group.is_v1 else ("active_file", "inactive_file")
    if used_bytes is None or not all(cache in stat for cache in caches):
        return None
    reclaimable_bytes = sum(stat[cache] for cache in caches) + stat.get("slab_reclaimable", 0)
    return Headroom(
        group.name,
        limit_bytes,
        room_bytes=max(0, limit_bytes - used_bytes + reclaimable_bytes),
        stalled_s=stalled_s(group.text("memory.pressure")),
        io_stalled_s=stalled_s(group.text("io.pressure")),
        refaulted_bytes=refaulted_bytes(stat),
    )


def _quota(group: Cgroup) -> float | None:
    """Returns the cgroup's CPU quota in cores."""
    text = group.text("cpu.cfs_quota_us") + group.text("cpu.cfs_period_us") if group.is_v1 else group.text("cpu.max")
    match = re.fullmatch(r"(\d+)\s+([1-9]\d*)\s*", text)
    return int(match[1]) / int(match[2]) if match else None


def table_in(text: str) -> dict[str, int]:
    """Parses lines of the form "name number"."""
    rows = (line.partition(" ") for line in text.splitlines())
    return {name: int(value) for name, _, value in rows if value.isdigit()}


def refaulted_bytes(stat: dict[str, int]) -> int | None:
    """Returns how much was evicted and then needed again, given memory.stat or /proc/vmstat."""
    pages = [stat[name] for kind in ("", "_anon", "_file") if (name := f"workingset_refault{kind}") in stat]
    return sum(pages) * PAGE_BYTES if pages else None


def stalled_s(pressure: str, who: str = "full") -> float | None:
    """Returns the total wait in a pressure file. `who` is "some" for any task, or "full" for all tasks at once."""
    total = re.search(rf"^{who} .*total=(\d+)", pressure, re.MULTILINE)
    return int(total[1]) / 1e6 if total else None


def read_text(path: str) -> str:
    try:
        with open(path, "rb", buffering=0) as file:
            return file.readall().decode(errors="replace")
    except OSError:
        return ""
