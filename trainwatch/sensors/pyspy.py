"""Running py-spy."""

import subprocess
import sys
import threading

import msgspec

TRIES = 3  # a dump of a busy process fails at random
START_WITHIN_S = 1.0
ANSWER_WITHIN_S = 5.0
NATIVE_PAUSE_AT_MOST_S = 10
PROFILE_SAMPLES = 240
MAX_PROFILE_RATE = 80

# The alarm outlives exec, so it frees the job even if trainwatch is frozen or dead by then.
_WITH_ALARM = (
    "import os, signal, sys; signal.signal(signal.SIGALRM, signal.SIG_DFL); "
    "signal.pthread_sigmask(signal.SIG_SETMASK, []); "
    f"signal.alarm({NATIVE_PAUSE_AT_MOST_S}); os.execv(sys.argv[1], sys.argv[1:])"
)


class Local(msgspec.Struct):
    name: str
    addr: int = 0
    repr: str | None = None


class DumpedFrame(msgspec.Struct):
    name: str
    filename: str
    line: int
    module: str | None = None  # native frames only
    locals: list[Local] | None = None


class DumpedThread(msgspec.Struct):
    thread_id: int
    frames: list[DumpedFrame]  # innermost first
    thread_name: str | None = None
    os_thread_id: int | None = None
    owns_gil: bool = False


class DumpFailed(Exception):
    @property
    def denied(self) -> bool:
        return any(sign in str(self).lower() for sign in ("permission denied", "not permitted"))


class PySpy:
    def __init__(self, path: str) -> None:
        self._path = path
        self._stuck: dict[int, subprocess.Popen[bytes]] = {}
        self._started: list[subprocess.Popen[bytes]] = []
        self._starting = threading.Lock()
        self._is_closed = False

    def dump(self, pid: int) -> list[DumpedThread]:
        """Never pauses the process."""
        command = [self._path, "dump", "--json", "--nonblocking", "--pid", str(pid)]
        for _ in range(TRIES - 1):
            try:
                return self._run(pid, [*command, "--locals"], ANSWER_WITHIN_S)
            except DumpFailed as failure:
                if failure.denied or pid in self._stuck:
                    raise
        return self._run(pid, command, ANSWER_WITHIN_S)

    def dump_native(self, pid: int) -> list[DumpedThread]:
        command = [self._path, "dump", "--json", "--native", "--pid", str(pid)]
        return self._run(pid, [sys.executable, "-I", "-S", "-c", _WITH_ALARM, *command], NATIVE_PAUSE_AT_MOST_S + 1)

    def start_profile(self, pid: int, seconds: int) -> "subprocess.Popen[bytes]":
        """Never pauses the process. Its output is folded stacks."""
        rate = str(min(MAX_PROFILE_RATE, max(1, PROFILE_SAMPLES // seconds)))
        command = [self._path, "record", "--nonblocking", "--idle", "--full-filenames", "--format", "raw"]
        command += ["--rate", rate, "--duration", str(seconds), "--output", "/proc/self/fd/1", "--pid", str(pid)]
        return self._start(command)

    def close(self) -> None:
        """None may outlive trainwatch, and a dump that is cut short here would be tried again."""
        self._is_closed = True
        if self._starting.acquire(timeout=START_WITHIN_S):
            self._starting.release()
        for each in self._started:
            each.kill()

    def _start(self, command: list[str]) -> "subprocess.Popen[bytes]":
        pipe = subprocess.PIPE
        with self._starting:
            if self._is_closed:
                raise DumpFailed("the watching is over")
            spy = subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=pipe, stderr=pipe, start_new_session=True)
            self._started = [*(each for each in self._started if each.poll() is None), spy]
        return spy

    def _run(self, pid: int, command: list[str], timeout_s: float) -> list[DumpedThread]:
        self._stuck = {target: each for target, each in self._stuck.items() if each.poll() is None}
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
            self._stuck[pid] = spy  # not waited for: it may be stuck on the same mount as the job
            raise DumpFailed("py-spy does not return") from None
        try:
            return msgspec.json.decode(output, type=list[DumpedThread])
        except (msgspec.DecodeError, UnicodeDecodeError):
            message = errors.decode(errors="replace").partition("Stack backtrace")[0]
            raise DumpFailed(" ".join(message.split()).removeprefix("Error: ")[:200] or "py-spy failed") from None
