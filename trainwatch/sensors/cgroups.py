"""The limits that the job's control groups set, in both versions. A limit may be any ancestor's."""

import os
import re
from typing import NamedTuple

from trainwatch.model.usage import Headroom
from trainwatch.sensors.procfs import PAGE_BYTES

NO_LIMIT_ABOVE = 1 << 60

_THROTTLED = {"throttled_usec": 1e6, "throttled_time": 1e9}


class Cgroup(NamedTuple):
    name: str
    folder: str
    is_v1: bool

    def text(self, file: str) -> str:
        return read_text(f"{self.folder}/{file}")

    def number(self, file: str) -> int | None:
        """None also for "max"."""
        text = self.text(file).strip()
        return int(text) if text.isdigit() and int(text) < NO_LIMIT_ABOVE else None

    def table(self, file: str) -> dict[str, int]:
        return table_in(self.text(file))


class Cgroups:
    """Of one process, as they were when this was made. `root` is "" except for a copy of those files."""

    def __init__(self, pid: int, root: str = "") -> None:
        self.unseen: list[str] = []
        self._root = root
        entries = [line.split(":", 2) for line in read_text(f"{root}/proc/{pid}/cgroup").splitlines()]
        self._paths = {name: each[2] for each in entries if len(each) == 3 for name in each[1].split(",")}
        self._mounts = [
            line.split() for line in read_text(f"{root}/proc/self/mountinfo").splitlines() if " - cgroup" in line
        ]
        self.memory = self.chain("memory")
        limits = {each: self._memory_limit(each) for each in self.memory}
        self._memory_limits = {each: limit for each, limit in limits.items() if limit}
        self._quotas = {each: cores for each in self.chain("cpu") if (cores := _quota(each))}
        if not self.memory:
            self.unseen.append("the cgroup's memory limit: the job's cgroup is not mounted here")

    @property
    def memory_limit_bytes(self) -> int | None:
        return min(self._memory_limits.values(), default=None)

    def chain(self, controller: str) -> list[Cgroup]:
        """The job's own first, and as far up as is mounted."""
        is_v1 = controller in self._paths
        path = self._paths.get(controller if is_v1 else "")
        for mount in reversed(self._mounts if path else []):
            if not (controller in mount[-1].split(",") if is_v1 else "cgroup2" in mount[6:]):
                continue
            # A container mounts only its own branch.
            top, point = mount[3].rstrip("/"), self._root + mount[4]
            if path and f"{path}/".startswith(f"{top}/") and ".." not in path[len(top) :].split("/"):
                parts = path[len(top) :].rstrip("/").split("/")
                below = ["/".join(parts[:depth]) for depth in range(len(parts), 0, -1)]
                if os.path.isdir(point + below[0]):
                    return [Cgroup(top + each or "/", point + each, is_v1) for each in below]
        return []

    def oom_kills(self) -> int | None:
        for each in self.memory:
            kills = each.table("memory.oom_control" if each.is_v1 else "memory.events").get("oom_kill")
            if kills is not None:
                return kills
        return None

    def headroom(self, machine: Headroom | None) -> tuple[Headroom | None, list[str]]:
        """The tightest of the machine's and the groups', and what could not be read."""
        rooms, unseen = [machine] if machine else [], []
        for group, limit in self._memory_limits.items():
            used, stat = (
                group.number("memory.usage_in_bytes" if group.is_v1 else "memory.current"),
                group.table("memory.stat"),
            )
            caches = ("total_active_file", "total_inactive_file") if group.is_v1 else ("active_file", "inactive_file")
            if used is None or not all(each in stat for each in caches):
                unseen.append(f"how much of its memory limit cgroup {group.name} uses: its files cannot be read")
                continue
            used -= sum(stat[each] for each in caches) + stat.get("slab_reclaimable", 0)
            for_memory, for_io = (stalled_s(group.text(f"{each}.pressure")) for each in ("memory", "io"))
            rooms.append(
                Headroom(group.name, limit, max(0, limit - used), None, for_memory, for_io, refaulted_bytes(stat))
            )
        return min(rooms, key=lambda each: each.room_bytes, default=None), unseen

    def tasks_left(self) -> int | None:
        counts = [(each.number("pids.max"), each.number("pids.current")) for each in self.chain("pids")]
        return min((limit - now for limit, now in counts if limit is not None and now is not None), default=None)

    def cpu_quota(self) -> tuple[float | None, float | None]:
        """The smallest quota in cores, and how long any quota has held the job back."""
        if not self._quotas:
            return None, None
        stats = [each.table("cpu.stat") for each in self._quotas]
        times = [each[key] / per_s for each in stats for key, per_s in _THROTTLED.items() if key in each]
        return min(self._quotas.values()), sum(times) if times else None

    def pressure_s(self, resource: str) -> float | None:
        """The root group's is the whole machine's, unless it has a limit: then it is a container's own."""
        own = [each for each in self.memory[:1] if each.name != "/" or self._memory_limits]
        return stalled_s(own[0].text(f"{resource}.pressure"), "some") if own else None

    def _memory_limit(self, group: Cgroup) -> int | None:
        file = "memory.limit_in_bytes" if group.is_v1 else "memory.max"
        if os.path.lexists(f"{group.folder}/{file}") and not re.fullmatch(r"(max|\d+)\s*", group.text(file)):
            self.unseen.append(f"the memory limit of cgroup {group.name}: {file} cannot be read")
        limits = [group.number(file), group.number("memory.high")]  # above `high` the job all but stands still
        if group.is_v1 and group is self.memory[-1]:  # it knows of ancestors that a container cannot see
            limits.append(group.table("memory.stat").get("hierarchical_memory_limit"))
        return min((each for each in limits if each and each < NO_LIMIT_ABOVE), default=None)


def _quota(group: Cgroup) -> float | None:
    text = group.text("cpu.cfs_quota_us") + group.text("cpu.cfs_period_us") if group.is_v1 else group.text("cpu.max")
    match = re.fullmatch(r"(\d+)\s+([1-9]\d*)\s*", text)
    return int(match[1]) / int(match[2]) if match else None


def table_in(text: str) -> dict[str, int]:
    rows = (line.partition(" ") for line in text.splitlines())
    return {name: int(value) for name, _, value in rows if value.isdigit()}


def refaulted_bytes(stat: dict[str, int]) -> int | None:
    """From memory.stat or /proc/vmstat."""
    pages = [stat[name] for kind in ("", "_anon", "_file") if (name := f"workingset_refault{kind}") in stat]
    return sum(pages) * PAGE_BYTES if pages else None


def stalled_s(pressure: str, who: str = "full") -> float | None:
    total = re.search(rf"^{who} .*total=(\d+)", pressure, re.MULTILINE)
    return int(total[1]) / 1e6 if total else None


def read_text(path: str) -> str:
    try:
        with open(path, "rb", buffering=0) as file:
            return file.readall().decode(errors="replace")
    except OSError:
        return ""
