"""Reads /proc. A process can end between any two reads, so whatever is missing comes back empty or as None.

Paths are relative to /proc.
"""

import contextlib
import os
import stat
import time
from functools import cache

from msgspec import Struct

from trainwatch.model.stacks import OpenFile

TICKS_PER_S = os.sysconf("SC_CLK_TCK")
PAGE_BYTES = os.sysconf("SC_PAGE_SIZE")
# Of a process with more open files, only these are listed. Logs are opened first, and current work last.
OLDEST_FILES, NEWEST_FILES = 128, 384
FIRST_LINES_BYTES = 256  # This covers the first few lines of stat, meminfo and fdinfo.
PF_FORKNOEXEC = 0x40  # The kernel's include/linux/sched.h sets this flag from a fork until the next exec.
MAX_MAPS_BYTES = 8 << 20  # This bounds the time for which reading /proc/PID/maps can delay the job's mmap calls.
START_TIME_ERROR_S = 1.0  # A start time is derived from two clocks, and some file systems round a file's time.


class Stat(Struct, frozen=True, gc=False):
    """The fields of /proc/PID/stat that trainwatch uses."""

    name: str
    state: str
    parent: int
    group: int
    cpu_s: float
    threads: int
    start_ticks: int
    rss_bytes: int
    arguments_at: int  # This address changes with every exec. It is 0 where the kernel hides it.
    wait_status: int | None
    major_faults: int
    is_thread: bool  # It is a thread other than its process's main thread.
    has_not_execed: bool

    @property
    def has_ended(self) -> bool:
        """Says whether all threads have ended. A zombie main thread may have others that still run."""
        return self.state in "ZX" and self.threads <= 1


def read(path: str, limit: int = 1 << 20) -> bytes:
    try:
        fd = os.open(f"/proc/{path}", os.O_RDONLY)
    except OSError:
        return b""
    data = b""
    try:
        while len(data) < limit and (more := os.read(fd, min(limit, 1 << 16))):
            data += more
    except OSError:
        pass
    finally:
        os.close(fd)
    return data


def read_line(path: str) -> bytes:
    """Reads a short file that the kernel returns in one read, which saves the second system call of `read`."""
    try:
        fd = os.open(f"/proc/{path}", os.O_RDONLY)
    except OSError:
        return b""
    try:
        return os.read(fd, 4096)
    except OSError:
        return b""
    finally:
        os.close(fd)


class KeptOpen:
    """A short file of one process that is read at every sample. Opening it each time would double the cost.

    It stays with its process, so a later one with the same pid reads as missing.
    """

    count = 0  # This many are open.

    def __init__(self, path: str) -> None:
        self._fd = -1
        with contextlib.suppress(OSError):
            self._fd = os.open(f"/proc/{path}", os.O_RDONLY)
            KeptOpen.count += 1

    def read_line(self) -> bytes:
        try:
            return os.pread(self._fd, 4096, 0)
        except OSError:
            return b""

    def __del__(self) -> None:
        """Another thread may still read a file that its owner has dropped, so the last reference closes it."""
        if self._fd >= 0:
            os.close(self._fd)
            KeptOpen.count -= 1


def link(path: str) -> str:
    try:
        return os.readlink(f"/proc/{path}")
    except OSError:
        return ""


def numbers_in(folder: str) -> list[int]:
    """Returns the pids, thread ids or descriptors that a folder lists, in ascending order."""
    try:
        return sorted(map(int, filter(str.isdigit, os.listdir(f"/proc/{folder}"))))
    except OSError:
        return []


def stat_of(path: int | str) -> Stat | None:
    """Reads the stat file of a pid, or of a thread's "PID/task/TID"."""
    return parse_stat(read_line(f"{path}/stat"))


def parse_stat(line: bytes) -> Stat | None:
    head, _, tail = line.rpartition(b") ")
    fields = tail.split()
    # Field N of proc_pid_stat(5) is at index N - 3. An old kernel lacks the fields after rss, which then count as 0.
    if len(fields) < 22:
        return None
    if len(fields) < 50:
        fields += [b"0"] * (50 - len(fields))
    return Stat(
        name=head.partition(b"(")[2].decode(errors="replace"),
        state=fields[0].decode(),
        parent=int(fields[1]),
        group=int(fields[2]),
        cpu_s=(int(fields[11]) + int(fields[12])) / TICKS_PER_S,
        threads=int(fields[17]),
        start_ticks=int(fields[19]),
        rss_bytes=int(fields[21]) * PAGE_BYTES,
        arguments_at=int(fields[45]),
        wait_status=None if is_gvisor() else int(fields[49]),  # gVisor always gives 0.
        major_faults=int(fields[9]),
        is_thread=fields[35] == b"-1",
        has_not_execed=bool(int(fields[6]) & PF_FORKNOEXEC),
    )


def field(text: bytes, name: bytes) -> list[bytes]:
    """Returns the words after `name:` in a file such as status, io or meminfo."""
    return (b"\n" + text).partition(b"\n" + name + b":")[2].partition(b"\n")[0].split()


def number(text: bytes, name: bytes, base: int = 10) -> int | None:
    """Returns the first number after `name:`."""
    words = field(text, name)
    return int(words[0], base) if words else None


def transferred_bytes(path: int | str) -> int | None:
    """Returns how much a pid, or a thread's "PID/task/TID", has read and written. gVisor spells rchar as char."""
    io = read_line(f"{path}/io")
    return sum(number(io, name) or 0 for name in (b"rchar", b"char", b"wchar")) if io else None


def command_of(pid: int) -> list[str]:
    data = read(f"{pid}/cmdline").rstrip(b"\0")
    return data.decode(errors="replace").split("\0") if data else []


def environment_of(pid: int) -> dict[str, str]:
    entries = read(f"{pid}/environ").decode(errors="replace").split("\0")
    return {name: value for name, _, value in (entry.partition("=") for entry in entries) if name}


def memory(pid: int, address: int, size: int) -> bytes:
    """Reads bytes from a process's memory. This needs the right to trace it."""
    try:
        with open(f"/proc/{pid}/mem", "rb", buffering=0) as file:
            return os.pread(file.fileno(), size, address)
    except (OSError, OverflowError):
        return b""


def targets_of(pid: int, oldest: int, newest: int = 0) -> dict[int, str]:
    """Returns where that many of the process's lowest and highest descriptors lead."""
    try:
        folder = os.open(f"/proc/{pid}/fd", os.O_RDONLY | os.O_DIRECTORY)
    except OSError:
        return {}
    targets = {}
    fds = numbers_in(f"{pid}/fd")
    for fd in [*fds[:oldest], *fds[max(oldest, len(fds) - newest) :]]:
        try:
            targets[fd] = os.readlink(str(fd), dir_fd=folder)
        except OSError:
            continue
    os.close(folder)
    return targets


def open_files(pid: int, only_on_disk: bool = False) -> list[OpenFile]:
    """Lists the open pipes, terminals and files on disk. It touches none, because its mount may be hanging."""
    files = []
    for fd, target in targets_of(pid, OLDEST_FILES, NEWEST_FILES).items():
        on_disk = target.startswith("/") and not target.startswith(("/dev/", "/proc/", "/sys/", "/memfd:"))
        if on_disk or (not only_on_disk and target.startswith(("pipe:", "/dev/pts/", "/dev/tty"))):
            info = read(f"{pid}/fdinfo/{fd}", FIRST_LINES_BYTES)
            writes = (number(info, b"flags", 8) or 0) & os.O_ACCMODE != os.O_RDONLY
            files.append(OpenFile(fd, target, writes, number(info, b"pos") if on_disk else None))
    return files


def count_descriptors(pid: int) -> int | None:
    try:
        # From Linux 6.2 on, the folder's size is the count.
        return os.stat(f"/proc/{pid}/fd").st_size or len(os.listdir(f"/proc/{pid}/fd"))
    except OSError:
        return None


def limit(pid: int, name: bytes) -> int | None:
    """Returns the soft limit "Max <name>", or None if it is unlimited or unknown."""
    words = read_line(f"{pid}/limits").partition(b"Max " + name)[2].split(maxsplit=1)
    return int(words[0]) if words and words[0].isdigit() else None


def is_running(pid: int, start_ticks: int) -> bool:
    """Says whether the process is alive. The start time tells it from a later process with the same pid."""
    status = stat_of(pid)
    return status is not None and status.start_ticks == start_ticks and not status.has_ended


def latest_start_time(pid: int) -> float:
    """Returns a Unix time by which the process had started. A file with a later time was edited since."""
    status = stat_of(pid)
    age_s = time.clock_gettime(time.CLOCK_BOOTTIME) - status.start_ticks / TICKS_PER_S if status else 0.0
    return time.time() - age_s + START_TIME_ERROR_S


def this_system() -> str:
    """Identifies this boot and PID namespace. A pid means the same to two processes that agree on this."""
    return f"{read('sys/kernel/random/boot_id').decode().strip()} {link('self/ns/pid')}"


@cache
def is_gvisor() -> bool:
    """Says whether the kernel is gVisor's, which many hosted containers have. Its /proc leaves out a lot."""
    return os.path.exists("/proc/sentry-meminfo")


def output_pipes(pid: int) -> list[str]:
    """Returns the pipes and sockets that the process's stdout and stderr lead to."""
    return [target for fd in (1, 2) if (target := link(f"{pid}/fd/{fd}")).startswith(("pipe:", "socket:"))]


def is_regular_file(path: str) -> bool:
    try:
        return stat.S_ISREG(os.stat(path).st_mode)
    except (OSError, ValueError):  # A name that py-spy has misread may hold a null byte.
        return False


def shows_our_processes() -> bool:
    """Says whether /proc uses our pids. It does not in a PID namespace that kept its parent's /proc."""
    return link("self") == str(os.getpid())
