"""trainwatch's probe, which the job's Pythons import at start-up through sitecustomize.py or trainwatch.pth.

It allows stack dumps under Yama, says where stdout's buffer lies, and turns on faulthandler. The files beside it are
loaded when needed. It never raises, prints or imports a framework, and leaves the job's streams alone. The syntax is
that of Python 2.7 and 3.6.

It shares a table in memory with the watcher, in native 64-bit numbers: 4096 slots of pid and step count; a request of
pid and serial number; and the answer's serial number, length and text. From 512 kB on come 4096 slots that describe
stdout, which sensors/stdout_buffer.py reads. trainwatch_ranks.py has the rest.
"""

import os
import sys
import time

MYPY = False
if MYPY:
    from typing import Any  # noqa: F401

SLOTS = 4096
SLOT_BYTES = 16
REQUEST_AT = SLOTS * SLOT_BYTES
HERE = os.path.dirname(os.path.abspath(__file__))
STANDARD_LIBRARY = os.path.dirname(os.__file__) + os.sep
_ANSWER_AT = REQUEST_AT + 16
_STREAMS_AT = 1 << 19
_LISTEN_EVERY_S = 0.5
_HIGHEST_FD = 4095
_CALLED_BY_US = ("/weakref.py", "/dis.py", "/torch/_tensor.py", "/torch/storage.py", "/ctypes/__init__.py")
_PR_SET_PTRACER = 0x59616D61
# These embed a runtime that handles SIGSEGV as part of its ordinary work.
_HANDLE_FAULTS = ("jnius", "jpype", "jep", "juliacall", "julia", "clr_loader", "wasmtime")

_front, _table_fd, _faults_fd, _name = (os.environ.get("TRAINWATCH_PROBE", "").split(":") + [""] * 4)[:4]


class real(object):
    """The functions as they were at start-up. A job's tests may later patch or fake `os`, `open` and the clock."""

    open, read, close, readlink, access, stat = os.open, os.read, os.close, os.readlink, os.access, os.stat
    getpid, sleep = os.getpid, time.sleep
    pread, pwrite = getattr(os, "pread", None), getattr(os, "pwrite", None)  # type: Any, Any
    monotonic = getattr(time, "monotonic", None)  # type: Any
    cpu_time = getattr(time, "thread_time", getattr(time, "process_time", None))  # type: Any
    read_write, append = os.O_RDWR, os.O_WRONLY | os.O_APPEND


def open_table():
    # type: () -> int
    return _open_fronts(_table_fd, real.read_write)


def _open_fronts(fd, flags):
    # type: (str, int) -> int
    path = "/proc/%s/fd/%s" % (_front, fd)
    if _name not in real.readlink(path):  # trainwatch has gone, and its pid is someone else's
        raise OSError(path)
    return real.open(path, flags)


def load(name):
    # type: (str) -> Any
    """Runs a file that lies beside this one, once."""
    if name not in sys.modules:
        path = "%s/%s.py" % (HERE, name)
        fd = real.open(path, 0)
        try:
            source = real.read(fd, 1 << 20)
        finally:
            real.close(fd)
        module = type(sys)(name)
        vars(module)["probe"] = _this
        exec(compile(source, path, "exec"), vars(module))
        sys.modules[name] = module  # torch.compile imports the module of each function that it traces
    return sys.modules[name]


def is_the_jobs():
    # type: () -> bool
    """Whether the exception in hand is one that a signal handler raised while the probe ran. That must go on."""
    kind, _, trace = sys.exc_info()
    while trace is not None:
        file = trace.tb_frame.f_code.co_filename
        if not (file.startswith((HERE, "<frozen ")) or file.endswith(_CALLED_BY_US)):
            return True
        trace = trace.tb_next
    return getattr(kind, "__module__", "") not in ("builtins", "exceptions")


def _restore_search_path():
    # type: () -> None
    sys.path[:] = [each for each in sys.path if os.path.abspath(each) != HERE]
    if os.environ.get("PYTHONPATH") in (HERE, HERE + "/"):  # it was unset or empty, and only lent to this Python
        if os.environ.pop("PYTHONPATH") != HERE:
            os.environ["PYTHONPATH"] = ""
        if "sitecustomize" in sys.modules:  # so trainwatch.pth is not there for its children either
            load("trainwatch_children").lend_to_children()


def _allow_stack_dumps():
    # type: () -> None
    with open("/proc/sys/kernel/yama/ptrace_scope", "rb") as scope:
        if scope.read().strip() != b"1":
            return
    os.close(open_table())
    import ctypes

    prctl = ctypes.CDLL(None).prctl
    arguments = [ctypes.c_ulong(each) for each in (int(_front), 0, 0, 0)]

    def allow():
        # type: () -> None
        prctl(_PR_SET_PTRACER, *arguments)

    allow()
    # The permission does not survive a fork.
    if hasattr(os, "register_at_fork"):
        os.register_at_fork(after_in_child=allow)
        return
    real_fork = os.fork

    def fork():
        # type: () -> int
        pid = real_fork()
        if pid == 0:
            allow()
        return pid

    os.fork = fork


def _announce():
    # type: () -> None
    """Says that the probe is here, and how the watcher can find what this Python has printed and not yet written."""
    pid, table = os.getpid(), open_table()
    stream = [pid, id(sys.stdout), id(type(sys.stdout)), id(list), id(bytes), object.__basicsize__, "".__sizeof__() - 1]
    try:
        for start, numbers in ((0, [pid, 0]), (_STREAMS_AT, stream)):
            slot = b"".join(each.to_bytes(8, sys.byteorder) for each in numbers)
            os.pwrite(table, slot, start + pid % SLOTS * len(slot))
    finally:
        os.close(table)


class _FaultDump(object):
    """faulthandler, writing to a file of the watcher's: descriptor 2 may be any file by the time of a crash."""

    def __init__(self):
        # type: () -> None
        self.fd = None  # type: Any

    def start(self):
        # type: () -> None
        import atexit
        import faulthandler

        if faulthandler.is_enabled():
            return
        # Far above the job's own, so that a job which closes all descriptors does not come to use the number again.
        number = min(os.sysconf("SC_OPEN_MAX") - 1, _HIGHEST_FD)
        if os.path.lexists("/proc/self/fd/%d" % number):
            return
        fd = _open_fronts(_faults_fd, real.append)
        try:
            os.dup2(fd, number, inheritable=False)
        finally:
            os.close(fd)
        faulthandler.enable(number)
        self.fd = number
        atexit.register(self.stop_at_exit)

    def stop(self):
        # type: () -> None
        if self.fd is not None:
            self.fd = None
            load("trainwatch_faults").disable_faulthandler()

    def stop_at_exit(self):
        # type: () -> None
        """Python would undo a runtime's handler along with ours, while that runtime's threads still need it."""
        try:
            if self.fd is not None and real.stat("/proc/self/task").st_nlink > 3:  # two, and one for each thread
                load("trainwatch_faults").disable_if_replaced()
        except Exception:
            pass


fault_dump = _FaultDump()


class _Listener(object):
    """Answers the watcher, but only at a moment that is safe: in the job's own thread, between two of its calls."""

    def __init__(self):
        # type: () -> None
        self.due = 0.0
        self.answered = b""

    def listen(self):
        # type: () -> None
        try:
            if real.monotonic() >= self.due:
                self.due = real.monotonic() + _LISTEN_EVERY_S
                self.answer()
        except Exception:
            if is_the_jobs():
                raise

    def request(self):
        # type: () -> bytes
        table = open_table()
        try:
            return bytes(real.pread(table, 16, REQUEST_AT))
        finally:
            real.close(table)

    def may_answer(self, request, frame):
        # type: (bytes, Any) -> bool
        if request == self.answered or int.from_bytes(request[:8], sys.byteorder) != real.getpid():
            return False
        while frame is not None:
            if frame.f_code.co_filename.endswith("/_dynamo/eval_frame.py"):  # it would compile the walk
                return False
            frame = frame.f_back
        return True

    def answer(self):
        # type: () -> None
        request = self.request()
        if not self.may_answer(request, sys._getframe()):
            return
        self.answered = request
        text = ascii(load("trainwatch_walk").walk(sys._getframe(1))).encode()
        table = open_table()
        try:
            real.pwrite(table, text, _ANSWER_AT + 16)
            real.pwrite(table, request[8:] + len(text).to_bytes(8, sys.byteorder), _ANSWER_AT)
        finally:
            real.close(table)


listener = _Listener()


class _Lookout(object):
    """On sys.meta_path, where it finds nothing: each import is only a moment to see what the job is made of."""

    def __init__(self):
        # type: () -> None
        self.has_seen_arrays = False
        self.waiting = [
            ("torch.optim.optimizer", "Optimizer", "count_steps_of"),
            ("torch.utils.data._utils.signal_handling", "_set_worker_signal_handlers", "dump_in_loader_workers"),
            ("torch.utils.data._utils.worker", "ManagerWatchdog", "listen_in_loader_workers"),
            ("torch.distributed.distributed_c10d", "_update_default_pg", "tell_of_ranks"),
        ]

    def find_spec(self, name, path=None, target=None):
        # type: (str, Any, Any) -> None
        try:
            if name in _HANDLE_FAULTS:
                fault_dump.stop()
            elif name in ("numpy", "torch") and not self.has_seen_arrays:
                self.has_seen_arrays = True
                load("trainwatch_caller").caller.start()
        except Exception:
            if is_the_jobs():
                raise
        for entry in list(self.waiting):
            try:
                module = sys.modules.get(entry[0])
                if hasattr(module, entry[1]):
                    hook_into = getattr(load("trainwatch_torch"), entry[2])
                    self.waiting.remove(entry)
                    hook_into(module)
            except Exception:
                if entry in self.waiting and is_the_jobs():  # torch's code may fail while it is being hooked
                    raise

    find_module = find_spec

    def invalidate_caches(self):
        # type: () -> None
        pass


def _look_out():
    # type: () -> None
    if sys.version_info >= (3, 6):
        sys.meta_path.insert(0, _Lookout())  # type: ignore[arg-type,unused-ignore]


_this = sys.modules[__name__]
if __name__ == "trainwatch_probe":
    for _part in (_restore_search_path, _allow_stack_dumps, _announce, fault_dump.start, _look_out):
        try:
            _part()
        except Exception:
            pass
