"""What the kernel says that a thread waits for. `syscall` needs the right to trace; `wchan` does not."""

import os
import re
import struct
import time
from collections.abc import Callable, Iterable

from msgspec.structs import replace

from trainwatch.model.stacks import Call, Endpoint, EndpointKind, Wait
from trainwatch.sensors import procfs, syscalls

MAX_FDS = 16
_FUTEX_PRIVATE = 128
_WAITS_FOR_LOCK = (7, 38)  # F_SETLKW, F_OFD_SETLKW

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
    """For one look at one process."""

    def __init__(self, pid: int, clean: Callable[[str], str]) -> None:
        self._pid, self._clean = pid, clean
        self._sockets: dict[int, Endpoint] | None = None

    def of(self, tid: int, state: str) -> Wait | None:
        if state not in "SD":
            return None
        wchan = procfs.read(f"{self._pid}/task/{tid}/wchan").decode().removeprefix("0")
        words = procfs.read(f"{self._pid}/task/{tid}/syscall").split()
        if words == [b"running"]:
            return None
        guess: Call = next((call for sign, call in _BY_WCHAN if re.search(sign, wchan)), "other")
        wait = None
        if len(words) >= 7 and guess != "frozen":
            wait = self._decode(syscalls.NAMES.get(int(words[0]), ""), [int(word, 16) for word in words[1:7]])
        if wait is None:
            wait = Wait("file" if state == "D" and guess == "other" else guess)
        return replace(wait, wchan=wchan)

    def _decode(self, name: str, arguments: list[int]) -> Wait | None:
        first, second, third, fourth, fifth, _ = arguments
        match name:
            case "read" | "write" | "accept" | "connect" | "file":
                return self._on(name, [_int(first)], timeout_s=None)
            case "open" | "openat":
                path = procfs.memory(self._pid, first if name == "open" else second, 512).partition(b"\0")[0]
                return Wait("open", targets=(self._clean(os.fsdecode(path)),) if path else (), timed=False)
            case "poll" | "ppoll":
                entries = procfs.memory(self._pid, first, 8 * min(second, MAX_FDS))
                fds = [fd for fd, _, _ in struct.iter_unpack("ihh", entries[: len(entries) // 8 * 8])]
                timeout_s = _milliseconds(third) if name == "poll" else self._time_at(third)
                return self._on("poll" if second else "sleep", fds, timeout_s)
            case "select" | "pselect":
                sets = [procfs.memory(self._pid, each, 128) for each in (second, third) if each]
                fds = [fd for fd in range(min(first, 1024)) if any(int.from_bytes(s, "little") >> fd & 1 for s in sets)]
                timeout_s = self._time_at(fifth, 1e-6 if name == "select" else 1e-9)
                return self._on("poll" if first else "sleep", fds, timeout_s)
            case "epoll":
                watched = re.findall(rb"tfd:\s*(\d+)", procfs.read(f"{self._pid}/fdinfo/{_int(first)}", 4096))
                return self._on("poll", map(int, watched), _milliseconds(fourth))
            case "nanosleep":
                return Wait("sleep", timed=True, timeout_s=self._time_at(first))
            case "clock_nanosleep":
                length = self._time_at(third)
                if length and second & 1:  # a deadline, not a length
                    length = round(max(0.0, length - (time.monotonic() if first else time.time())), 3)
                return Wait("sleep", timed=True, timeout_s=length)
            case "futex":
                return Wait("futex", timed=bool(fourth), shared=not second & _FUTEX_PRIVATE)
            case "wait4" | "waitid":
                child = _int(first) if name == "wait4" else _int(second) * (first == 1)
                return Wait("child", timed=False, pid=child if child > 0 else None)
            case "flock" | "fcntl" if name == "flock" or second in _WAITS_FOR_LOCK:
                return replace(self._on("flock", [_int(first)], None), pid=self._lock_owner())
        return None

    def _on(self, call: Call, fds: Iterable[int], timeout_s: float | None) -> Wait:
        kept = tuple(fds)[:MAX_FDS]
        return Wait(call, "", kept, tuple(map(self._target, kept)), timeout_s is not None, timeout_s)

    def _time_at(self, address: int, unit_s: float = 1e-9) -> float | None:
        data = procfs.memory(self._pid, address, 16) if address else b""
        if len(data) < 16:
            return None
        seconds, fraction = struct.unpack("qq", data)
        return float(seconds + fraction * unit_s)

    def _target(self, fd: int) -> str:
        target = procfs.link(f"{self._pid}/fd/{fd}")
        if not target.startswith("socket:"):
            return self._clean(target)
        if self._sockets is None:
            self._sockets = _sockets_of(self._pid)
        return self._sockets.get(fd, Endpoint(EndpointKind.LOCAL_SOCKET)).target

    def _lock_owner(self) -> int | None:
        """/proc/locks lists each lock, and under it those who wait for it."""
        owner = None
        for words in map(bytes.split, procfs.read("locks").splitlines()):
            if words[1] != b"->":
                owner = int(words[4])
            elif int(words[5]) == self._pid:
                return owner if owner and owner > 0 else None
        return None


def _sockets_of(pid: int) -> dict[int, Endpoint]:
    """Returns the process's internet sockets, by descriptor."""
    import psutil  # It takes 4 MB, so it is imported only once a thread waits on a socket.

    try:
        connections = psutil.Process(pid).net_connections("inet")
    except (psutil.Error, OSError):
        return {}
    sockets = {}
    for connection in connections:
        own, peer = connection.laddr, connection.raddr
        if own and peer:
            sockets[connection.fd] = Endpoint(EndpointKind.CONNECTED_SOCKET, f"{peer[0]}:{peer[1]}")
        elif own:
            sockets[connection.fd] = Endpoint(EndpointKind.LISTENING_SOCKET, str(own[1]))
    return sockets


def _int(register: int) -> int:
    low = register & 0xFFFFFFFF
    return low - (1 << 32) if low >> 31 else low


def _milliseconds(register: int) -> float | None:
    return None if _int(register) < 0 else _int(register) / 1000
