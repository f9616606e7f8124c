"""trainwatch's probe. Every Python of the job imports it at start-up, because its folder is first on PYTHONPATH.

It allows stack dumps under Yama and turns on faulthandler. The files beside it are loaded when needed: they count
optimizer steps, tell each rank's number, and measure the job's containers. It never raises, blocks, prints or imports
torch, and the sitecustomize that it hides still runs. The syntax is that of Python 2.7 and 3.6.

It shares a table in memory with the watcher, in native 64-bit numbers: 4096 slots of pid and step count; a request of
pid and serial number; and the answer's serial number, length and text. trainwatch_ranks.py has the rest.
"""

import os
import sys

MYPY = False
if MYPY:
    from typing import Any  # noqa: F401

SLOTS = 4096
SLOT_BYTES = 16
_REQUEST_AT = SLOTS * SLOT_BYTES
_ANSWER_AT = _REQUEST_AT + 16
_LISTEN_EVERY_S = 0.5
_CALLED_BY_US = ("/os.py", "/weakref.py", "/dis.py", "/torch/_tensor.py", "/torch/storage.py")
_HERE = os.path.dirname(os.path.abspath(__file__))
_PR_SET_PTRACER = 0x59616D61


def open_table():
    # type: () -> int
    front, fd, name = os.environ["TRAINWATCH_PROBE"].split(":")[:3]
    path = "/proc/%s/fd/%s" % (front, fd)
    if name not in os.readlink(path):  # trainwatch has gone, and its pid is someone else's
        raise OSError(path)
    return os.open(path, os.O_RDWR)


def load(name):
    # type: (str) -> Any
    path = os.path.join(_HERE, name + ".py")
    module = type(sys)("_" + name)
    with open(path, "rb") as source:
        exec(compile(source.read(), path, "exec"), vars(module))
    return module


def _announce():
    # type: () -> None
    table = open_table()
    try:
        pid = os.getpid()
        os.pwrite(table, pid.to_bytes(8, sys.byteorder) + bytes(8), pid % SLOTS * SLOT_BYTES)
    finally:
        os.close(table)


def _allow_stack_dumps():
    # type: () -> None
    with open("/proc/sys/kernel/yama/ptrace_scope", "rb") as scope:
        if scope.read().strip() != b"1":
            return
    os.close(open_table())
    import ctypes

    prctl = ctypes.CDLL(None).prctl
    arguments = [ctypes.c_ulong(each) for each in (int(os.environ["TRAINWATCH_PROBE"].split(":")[0]), 0, 0, 0)]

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


def _write_whole_lines():
    # type: () -> None
    """Unbuffered, print() writes each of its parts alone, and the lines of two processes would get mixed."""
    if os.environ["TRAINWATCH_PROBE"].endswith(":1"):
        for stream in (sys.stdout, sys.stderr):
            stream.reconfigure(line_buffering=True, write_through=False)  # type: ignore[union-attr,unused-ignore]


def _dump_on_fatal_signals():
    # type: () -> None
    import faulthandler

    if sys.stderr is not None and not faulthandler.is_enabled():
        faulthandler.enable(2)


def is_the_jobs():
    # type: () -> bool
    """Whether the exception in hand is one that a signal handler raised while the probe ran. That must go on."""
    kind, _, trace = sys.exc_info()
    while trace is not None:
        file = trace.tb_frame.f_code.co_filename
        if not (file.startswith((_HERE, "<frozen ")) or file.endswith(_CALLED_BY_US)):
            return True
        trace = trace.tb_next
    return getattr(kind, "__module__", "") not in ("builtins", "exceptions")


class _Listener(object):
    """Answers the watcher, but only at a moment that is safe: in the job's own thread, between two of its calls."""

    def __init__(self):
        # type: () -> None
        import time

        self.clock = getattr(time, "monotonic", None)  # type: Any
        self.due = 0.0
        self.answered = b""

    def listen(self):
        # type: () -> None
        try:
            if self.clock() >= self.due:
                self.due = self.clock() + _LISTEN_EVERY_S
                table = open_table()
                try:
                    self.answer(table, os.pread(table, 16, _REQUEST_AT))
                finally:
                    os.close(table)
        except Exception:
            if is_the_jobs():
                raise

    def answer(self, table, request):
        # type: (int, bytes) -> None
        if request == self.answered or int.from_bytes(request[:8], sys.byteorder) != os.getpid():
            return
        frame = sys._getframe()  # type: Any
        while frame is not None:
            if frame.f_code.co_filename.endswith("/_dynamo/eval_frame.py"):  # it would compile the walk
                return
            frame = frame.f_back
        self.answered = request
        text = ascii(load("trainwatch_walk").walk(sys._getframe(1), is_the_jobs)).encode()
        os.pwrite(table, text, _ANSWER_AT + 16)
        os.pwrite(table, request[8:] + len(text).to_bytes(8, sys.byteorder), _ANSWER_AT)


listen = _Listener().listen


def _listen_when_printing():
    # type: () -> None
    """For a job with no optimizer of torch's. An unbuffered file's flush() does nothing, so nothing is replaced."""
    import io

    for stream in (sys.stdout, sys.stderr):
        if type(stream.buffer) is io.FileIO:
            stream.buffer.flush = listen  # type: ignore[method-assign,unused-ignore]
            if not stream.line_buffering:  # the user unbuffered it. It stays so, and now flushes at a line's end
                stream.reconfigure(line_buffering=True)  # type: ignore[union-attr,unused-ignore]


def _torch_hooks():
    # type: () -> Any
    """In sys.modules, since torch.compile imports the module of each function that it traces."""
    if "_trainwatch_torch" not in sys.modules:
        sys.modules["_trainwatch_torch"] = load("trainwatch_torch")
    return sys.modules["_trainwatch_torch"]


class _TorchLookout(object):
    """On sys.meta_path, where it finds nothing: each import is only a moment to see what of torch is there."""

    def __init__(self):
        # type: () -> None
        self.waiting = [
            ("torch.optim.optimizer", "Optimizer", "count_steps_of"),
            ("torch.utils.data._utils.signal_handling", "_set_worker_signal_handlers", "dump_in_loader_workers"),
            ("torch.utils.data._utils.worker", "ManagerWatchdog", "listen_in_loader_workers"),
            ("torch.distributed.distributed_c10d", "_update_default_pg", "tell_of_ranks"),
        ]

    def find_spec(self, name, path=None, target=None):
        # type: (str, Any, Any) -> None
        for entry in list(self.waiting):
            try:
                module = sys.modules.get(entry[0])
                if hasattr(module, entry[1]):
                    hook_into = getattr(_torch_hooks(), entry[2])
                    self.waiting.remove(entry)
                    hook_into(module)
            except Exception:
                if entry in self.waiting and is_the_jobs():  # torch's code may fail while it is being hooked
                    raise

    find_module = find_spec

    def invalidate_caches(self):
        # type: () -> None
        pass


def _look_out_for_torch():
    # type: () -> None
    if sys.version_info >= (3, 6):
        sys.meta_path.insert(0, _TorchLookout())  # type: ignore[arg-type,unused-ignore]


def _run_the_hidden_sitecustomize():
    # type: () -> None
    sys.path[:] = [each for each in sys.path if os.path.abspath(each) != _HERE]
    this = sys.modules.pop("sitecustomize")
    sys.modules["_trainwatch_probe"] = this
    try:
        __import__("sitecustomize")
    except ImportError as error:
        if "sitecustomize" not in str(error):
            raise  # the other file's own fault, which Python reports as it would without the probe
    finally:
        sys.modules.setdefault("sitecustomize", this)


if __name__ == "sitecustomize":
    for _part in (
        _allow_stack_dumps,
        _announce,
        _write_whole_lines,
        _dump_on_fatal_signals,
        _listen_when_printing,
        _look_out_for_torch,
    ):
        try:
            _part()
        except Exception:
            pass
    _run_the_hidden_sitecustomize()
