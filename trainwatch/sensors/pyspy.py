"""Runs py-spy, with a time limit on every call."""

import subprocess
import sys
import threading

import msgspec

TRIES = 3  # A dump of a running process fails at random, because its memory changes meanwhile.
START_WITHIN_S = 1.0  # `close` waits this long for a py-spy that is just being started.
ANSWER_WITHIN_S = 5.0  # A py-spy that takes longer counts as stuck.
NATIVE_PAUSE_AT_MOST_S = 10  # This is the longest that trainwatch ever pauses a process.
# These trade the accuracy of a profile against py-spy's CPU time.
MAX_PROFILE_RATE_HZ = 80
FLAME_GRAPH_RATE_HZ = 25
MAX_ERROR_CHARS = 200
HOW_TO_INSTALL = "Install it beside trainwatch: pip install py-spy"

# The alarm outlives exec, so it frees the job even if trainwatch is frozen or dead by then.
_WITH_ALARM = (
    "import os, signal, sys; signal.signal(signal.SIGALRM, signal.SIG_DFL); "
    "signal.pthread_sigmask(signal.SIG_SETMASK, []); "
    f"signal.alarm({NATIVE_PAUSE_AT_MOST_S}); os.execv(sys.argv[1], sys.argv[1:])"
)


class Local(msgspec.Struct):
    """A local variable in py-spy's JSON."""

    name: str
    addr: int = 0
    repr: str | None = None


class DumpedFrame(msgspec.Struct):
    """A frame in py-spy's JSON."""

    name: str
    filename: str
    line: int
    module: str | None = None  # Only a native frame has one.
    locals: list[Local] | None = None


class DumpedThread(msgspec.Struct):
    """A thread in py-spy's JSON."""

    thread_id: int
    frames: list[DumpedFrame]  # The innermost comes first.
    thread_name: str | None = None
    os_thread_id: int | None = None
    owns_gil: bool = False


class DumpFailed(Exception):
    """py-spy gave no stacks. The message says why."""

    @property
    def denied(self) -> bool:
        return any(sign in str(self).lower() for sign in ("permission denied", "not permitted"))


class PySpy:
    """Starts py-spy, but never for a process on which an earlier py-spy is still stuck."""

    def __init__(self, path: str) -> None:
        self._path = path
        self._stuck: dict[int, subprocess.Popen[bytes]] = {}
        self._started: list[subprocess.Popen[bytes]] = []
        self._starting = threading.Lock()
        self._is_closed = False

    def dump(self, pid: int) -> list[DumpedThread]:
        """Returns the Python stacks without pausing the process. The last try leaves out the locals."""
        command = [self._path, "dump", "--json", "--nonblocking", "--pid", str(pid)]
        for _ in range(TRIES - 1):
            try:
                return self._run(pid, [*command, "--locals"], ANSWER_WITHIN_S)
            except DumpFailed as failure:
                if failure.denied or pid in self._stuck:
                    raise
        return self._run(pid, command, ANSWER_WITHIN_S)

    def dump_native(self, pid: int) -> list[DumpedThread]:
        """Returns the stacks with their native frames. This pauses the process."""
        command = [self._path, "dump", "--json", "--native", "--pid", str(pid)]
        return self._run(pid, [sys.executable, "-I", "-S", "-c", _WITH_ALARM, *command], NATIVE_PAUSE_AT_MOST_S + 1)

    def start_profile(self, pid: int, seconds: int, samples: int, by_thread: bool = False) -> "subprocess.Popen[bytes]":
        """Starts a profile that does not pause the process. Its output is folded stacks."""
        rate = str(min(MAX_PROFILE_RATE_HZ, max(1, round(samples / seconds))))
        command = [self._path, "record", "--nonblocking", "--idle", "--full-filenames", "--format", "raw"]
        command += ["--rate", rate, "--duration", str(seconds), "--output", "/proc/self/fd/1", "--pid", str(pid)]
        return self._start([*command, "--threads"] if by_thread else command)

    def start_flame_graph(self, pid: int, seconds: int) -> "subprocess.Popen[bytes]":
        """Starts a profile of the process and its descendants that pauses none. Its output has an SVG image."""
        command = [self._path, "record", "--nonblocking", "--idle", "--subprocesses", "--format", "flamegraph"]
        command += ["--rate", str(FLAME_GRAPH_RATE_HZ), "--duration", str(seconds), "--output", "/proc/self/fd/1"]
        return self._start([*command, "--pid", str(pid)])

    def close(self) -> None:
        """Kills every running py-spy, and refuses new ones, because a killed dump would otherwise be tried again."""
        self._is_closed = True
        if self._starting.acquire(timeout=START_WITHIN_S):
            self._starting.release()
        for spy in self._started:
            spy.kill()

    def _start(self, command: list[str]) -> "subprocess.Popen[bytes]":
        pipe = subprocess.PIPE
        with self._starting:
            if self._is_closed:
                raise DumpFailed("trainwatch is exiting")
            spy = subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=pipe, stderr=pipe, start_new_session=True)
            self._started = [*(earlier for earlier in self._started if earlier.poll() is None), spy]
        return spy

    def _run(self, pid: int, command: list[str], timeout_s: float) -> list[DumpedThread]:
        self._stuck = {target: stuck for target, stuck in self._stuck.items() if stuck.poll() is None}
        if pid in self._stuck:
            raise DumpFailed("py-spy does not return")
        try:
            spy = self._start(command)
        except OSError as error:
            raise DumpFailed(f"py-spy cannot start: {error.strerror}") from None
        try:
            output, errors = spy.communicate(timeout=timeout_s)
        except subprocess.TimeoutExpired:
            spy.kill()
            self._stuck[pid] = spy  # It is not waited for, because it may be stuck on the same mount as the job.
            raise DumpFailed("py-spy does not return") from None
        try:
            return msgspec.json.decode(output, type=list[DumpedThread])
        except (msgspec.DecodeError, UnicodeDecodeError):
            message = errors.decode(errors="replace").partition("Stack backtrace")[0]
            one_line = " ".join(message.split()).removeprefix("Error: ")
            raise DumpFailed(one_line[:MAX_ERROR_CHARS] or "py-spy failed") from None
