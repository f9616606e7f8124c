"""Finds out from the kernel what a thread waits for.

/proc's `syscall` file gives the details, but needs the right to trace. Without that, `wchan` gives the kind of call.
"""

import os
import re
import struct
import time
from collections.abc import Callable, Iterable

from msgspec.structs import replace

from trainwatch.model.stacks import Call, Wait
from trainwatch.sensors import procfs, syscalls
from trainwatch.sensors.sockets import Sockets

# These bound the cost of one thread in a stack dump.
MAX_FDS = 16
MAX_PATH_BYTES = 512
FDINFO_BYTES = 4096

# These come from the kernel's headers: linux/futex.h, asm-generic/fcntl.h, linux/time.h and linux/posix_types.h.
_FUTEX_PRIVATE_FLAG = 128
_F_SETLKW, _F_OFD_SETLKW = 7, 38
_TIMER_ABSTIME = 1
_FD_SETSIZE = 1024
_POLLFD = struct.Struct("ihh")
_TIME = struct.Struct("qq")  # Both timespec and timeval are the seconds and then a fraction.

# The names differ from kernel to kernel, so parts of them are matched.
_BY_WCHAN: list[tuple[str, Call]] = [
    ("refrigerator|freezer", "frozen"),
    ("futex", "futex"),
    ("nanosleep", "sleep"),
    ("pipe_write|sk_stream_wait_memory|sock_alloc_send", "write"),
    ("pipe_read|pipe_wait|tty_read|sk_wait_data|unix_stream_(read|data)", "read"),
    ("accept", "accept"),
    ("poll|select", "poll"),
    ("^do_wait$|kernel_wait", "child"),
    ("lock_inode_wait|flock|setlk", "flock"),
    ("wait_for_partner|fifo_open", "open"),
    ("nfs|rpc_|fuse|request_wait_answer|folio_wait|page_bit|io_schedule|lustre|ptlrpc|ceph", "file"),
]


class Waits:
    """Reads the waits of one process's threads, for one stack dump."""

    def __init__(self, pid: int, clean: Callable[[str], str]) -> None:
        self._pid, self._clean = pid, clean
        self._sockets: Sockets | None = None

    def of(self, tid: int, state: str) -> Wait | None:
        """Returns what the thread waits for, or None if it is not asleep."""
        if state not in "SD":
            return None
        if procfs.is_gvisor():
            return Wait("file" if state == "D" else "other", is_hidden=True)
        wchan = procfs.read(f"{self._pid}/task/{tid}/wchan").decode().removeprefix("0")
        words = procfs.read(f"{self._pid}/task/{tid}/syscall").split()
        if words == [b"running"]:
            return None
        guess: Call = next((call for sign, call in _BY_WCHAN if re.search(sign, wchan)), "other")
        if state == "D" and guess == "other":
            guess = "file"
        wait = None
        # The file holds the call's number and then its six arguments.
        if len(words) >= 7 and guess != "frozen":
            wait = self._decode(syscalls.NAMES.get(int(words[0]), ""), [int(word, 16) for word in words[1:7]], guess)
        return replace(wait or Wait(guess), wchan=wchan)

    def _decode(self, name: str, arguments: list[int], guess: Call) -> Wait | None:
        """Interprets a system call's six arguments, in the order of its manual page."""
        first, second, _, fourth, _, _ = arguments
        match name:
            case "read" | "write" | "accept" | "connect" | "file":
                return self._on(name, [_int(first)], timeout_s=None)
            case "ioctl":  # It can do anything, so only its file says more than the guess.
                return replace(self._on(guess, [_int(first)], timeout_s=None), timed=None)
            case "open" | "openat":
                return self._opening(path_address=first if name == "open" else second)
            case "poll" | "ppoll" | "select" | "pselect" | "epoll":
                return self._polling(name, arguments)
            case "nanosleep":
                return Wait("sleep", timed=True, timeout_s=self._time_at(first))
            case "clock_nanosleep":
                return self._sleeping_on_clock(*arguments[:3])
            case "futex":
                return Wait("futex", timed=bool(fourth), shared=not second & _FUTEX_PRIVATE_FLAG)
            case "wait4" | "waitid":
                return Wait("child", timed=False, pid=_awaited_child(name, first, second))
            case "flock" | "fcntl" if name == "flock" or second in (_F_SETLKW, _F_OFD_SETLKW):
                return replace(self._on("flock", [_int(first)], None), pid=self._lock_owner())
        return None

    def _opening(self, path_address: int) -> Wait:
        path = procfs.memory(self._pid, path_address, MAX_PATH_BYTES).partition(b"\0")[0]
        return Wait("open", targets=(self._clean(os.fsdecode(path)),) if path else (), timed=False)

    def _polling(self, name: str, arguments: list[int]) -> Wait:
        """Finds the descriptors of a poll, select or epoll. One that has none is only a way to sleep."""
        if name == "epoll":
            epoll_fd, _, _, timeout, *_ = arguments
            watched = re.findall(rb"tfd:\s*(\d+)", procfs.read(f"{self._pid}/fdinfo/{_int(epoll_fd)}", FDINFO_BYTES))
            return self._on("poll", map(int, watched), _milliseconds(timeout))
        if name in ("poll", "ppoll"):
            address, count, timeout, *_ = arguments
            entries = procfs.memory(self._pid, address, _POLLFD.size * min(count, MAX_FDS))
            fds = [fd for fd, _, _ in _POLLFD.iter_unpack(entries[: len(entries) // _POLLFD.size * _POLLFD.size])]
            timeout_s = _milliseconds(timeout) if name == "poll" else self._time_at(timeout)
        else:
            count, read_set, write_set, _, timeout, _ = arguments
            bits = self._fd_set_at(read_set) | self._fd_set_at(write_set)
            fds = [fd for fd in range(min(count, _FD_SETSIZE)) if bits >> fd & 1]
            timeout_s = self._time_at(timeout, unit_s=1e-6 if name == "select" else 1e-9)
        return self._on("poll" if count else "sleep", fds, timeout_s)

    def _fd_set_at(self, address: int) -> int:
        return int.from_bytes(procfs.memory(self._pid, address, _FD_SETSIZE // 8), "little") if address else 0

    def _sleeping_on_clock(self, clock: int, flags: int, time_address: int) -> Wait:
        timeout_s = self._time_at(time_address)
        if timeout_s and flags & _TIMER_ABSTIME:  # The time is a deadline, and not a duration.
            now = time.time() if clock == time.CLOCK_REALTIME else time.monotonic()
            timeout_s = round(max(0.0, timeout_s - now), 3)
        return Wait("sleep", timed=True, timeout_s=timeout_s)

    def _on(self, call: Call, fds: Iterable[int], timeout_s: float | None) -> Wait:
        kept = tuple(fds)[:MAX_FDS]
        return Wait(call, "", kept, tuple(map(self._target, kept)), timeout_s is not None, timeout_s)

    def _time_at(self, address: int, unit_s: float = 1e-9) -> float | None:
        data = procfs.memory(self._pid, address, _TIME.size) if address else b""
        if len(data) < _TIME.size:
            return None
        seconds, fraction = _TIME.unpack(data)
        return float(seconds + fraction * unit_s)

    def _target(self, fd: int) -> str:
        target = procfs.link(f"{self._pid}/fd/{fd}")
        if not target.startswith("socket:"):
            return self._clean(target)
        if self._sockets is None:
            self._sockets = Sockets(self._pid)
        return self._sockets.endpoint_of(target).target

    def _lock_owner(self) -> int | None:
        """Returns the owner of the awaited file lock. /proc/locks lists each lock, and below it its waiters."""
        owner = None
        for words in map(bytes.split, procfs.read("locks").splitlines()):
            if words[1] != b"->":
                owner = int(words[4])
            elif int(words[5]) == self._pid:
                return owner if owner and owner > 0 else None
        return None


def _awaited_child(name: str, first: int, second: int) -> int | None:
    """Returns the pid that wait4 or waitid waits for, or None if any of several children will do."""
    if name == "waitid" and first != os.P_PID:
        return None
    pid = _int(first if name == "wait4" else second)
    return pid if pid > 0 else None


def _int(register: int) -> int:
    """Reads a register as a signed 32-bit int."""
    low = register & 0xFFFFFFFF
    return low - (1 << 32) if low >> 31 else low


def _milliseconds(register: int) -> float | None:
    return None if _int(register) < 0 else _int(register) / 1000
