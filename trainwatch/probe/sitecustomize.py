"""trainwatch's probe. Every Python of the job imports it at start-up, because its folder is first on PYTHONPATH.

It allows stack dumps under Yama, turns on faulthandler, counts optimizer steps, tells each rank's number, and on
request measures the job's containers. It never raises, blocks, prints or imports torch, and the sitecustomize that it
hides still runs. The syntax is that of Python 2.7 and 3.6.

It shares a table in memory with the watcher, in native 64-bit numbers: 4096 slots of pid and step count; a request of
pid and serial number; and the answer's serial number, length and text. trainwatch_ranks.py has the rest.
"""

import os
import sys

MYPY = False
if MYPY:
    from typing import Any, Callable  # noqa: F401

_SLOTS = 4096
_SLOT_BYTES = 16
_REQUEST_AT = _SLOTS * _SLOT_BYTES
_ANSWER_AT = _REQUEST_AT + 16
_LISTEN_EVERY_S = 0.5
_OPTIMIZERS_IN_A_ROUND = 2000
_FIRST_ROUNDS = 20
_A_LATER_OPTIMIZER = 1 << 40  # they are counted in the high bits: each means other work
_CALLED_BY_US = ("/os.py", "/weakref.py", "/dis.py", "/torch/_tensor.py", "/torch/storage.py")
_HERE = os.path.dirname(os.path.abspath(__file__))
_PR_SET_PTRACER = 0x59616D61


def _open_table():
    # type: () -> int
    front, fd, name = os.environ["TRAINWATCH_PROBE"].split(":")[:3]
    path = "/proc/%s/fd/%s" % (front, fd)
    if name not in os.readlink(path):  # trainwatch has gone, and its pid is someone else's
        raise OSError(path)
    return os.open(path, os.O_RDWR)


def _load(name):
    # type: (str) -> Any
    path = os.path.join(_HERE, name + ".py")
    module = {"__name__": name}  # type: Any
    with open(path, "rb") as source:
        exec(compile(source.read(), path, "exec"), module)
    return module


def _announce():
    # type: () -> None
    table = _open_table()
    try:
        pid = os.getpid()
        os.pwrite(table, pid.to_bytes(8, sys.byteorder) + bytes(8), pid % _SLOTS * _SLOT_BYTES)
    finally:
        os.close(table)


def _allow_stack_dumps():
    # type: () -> None
    with open("/proc/sys/kernel/yama/ptrace_scope", "rb") as scope:
        if scope.read().strip() != b"1":
            return
    os.close(_open_table())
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


def _is_the_jobs():
    # type: () -> bool
    """Whether the exception in hand is one that a signal handler raised while the probe ran. That must go on."""
    kind, _, trace = sys.exc_info()
    while trace is not None:
        file = trace.tb_frame.f_code.co_filename
        if not (file.startswith((_HERE, "<frozen ")) or file.endswith(_CALLED_BY_US)):
            return True
        trace = trace.tb_next
    return getattr(kind, "__module__", "") not in ("builtins", "exceptions")


class _StepCounter(object):
    """Counts rounds, in each of which any number of optimizers may step once."""

    def __init__(self):
        # type: () -> None
        import weakref

        self.table = None  # type: Any
        self.broken = False
        self.known = weakref.WeakValueDictionary()  # type: Any
        self.in_this_round = set()  # type: Any
        self.rounds = 0
        self.refer = weakref.ref  # type: Any
        self.latest = lambda: None  # type: Any

    def count(self, optimizer):
        # type: (Any) -> None
        try:
            if self.table is None:
                if self.broken:
                    return
                self.broken = True
                import mmap

                fd = _open_table()
                try:
                    self.table = memoryview(mmap.mmap(fd, _SLOTS * _SLOT_BYTES)).cast("q")
                finally:
                    os.close(fd)
            pid, key = os.getpid(), id(optimizer)
            slot = pid % _SLOTS * 2
            self.table[slot] = pid
            if key in self.in_this_round or len(self.in_this_round) in (0, _OPTIMIZERS_IN_A_ROUND):
                self.in_this_round.clear()
                self.rounds += 1
                self.table[slot + 1] += 1
            self.in_this_round.add(key)
            if self.latest() is optimizer:  # as nearly always, and the rest is slow
                return
            self.latest = self.refer(optimizer)
            if key not in self.known:
                self.known[key] = optimizer
                if self.rounds > _FIRST_ROUNDS:
                    self.table[slot + 1] = (self.table[slot + 1] + _A_LATER_OPTIMIZER) % (1 << 62)
        except Exception:
            if _is_the_jobs():
                raise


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
                table = _open_table()
                try:
                    self.answer(table, os.pread(table, 16, _REQUEST_AT))
                finally:
                    os.close(table)
        except Exception:
            if _is_the_jobs():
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
        text = ascii(_load("trainwatch_walk")["walk"](sys._getframe(1), _is_the_jobs)).encode()
        os.pwrite(table, text, _ANSWER_AT + 16)
        os.pwrite(table, request[8:] + len(text).to_bytes(8, sys.byteorder), _ANSWER_AT)


_listen = _Listener().listen


def _listen_when_printing():
    # type: () -> None
    """For a job with no optimizer of torch's. An unbuffered file's flush() does nothing, so nothing is replaced."""
    import io

    for stream in (sys.stdout, sys.stderr):
        if type(stream.buffer) is io.FileIO:
            stream.buffer.flush = _listen  # type: ignore[method-assign,unused-ignore]
            if not stream.line_buffering:  # the user unbuffered it. It stays so, and now flushes at a line's end
                stream.reconfigure(line_buffering=True)  # type: ignore[union-attr,unused-ignore]


def _listen_in_loader_workers(worker):
    # type: (Any) -> None
    """A worker asks between two batches whether its parent is alive."""
    is_alive = worker.ManagerWatchdog.is_alive

    def listen_too(self):
        # type: (Any) -> Any
        _listen()
        return is_alive(self)

    worker.ManagerWatchdog.is_alive = listen_too


def _count_steps_of(optimizers):
    # type: (Any) -> None
    counter = _StepCounter()
    torch = sys.modules["torch"]

    def never():
        # type: () -> bool
        return False

    if hasattr(optimizers, "register_optimizer_step_post_hook"):

        def hook(optimizer, args, kwargs):
            # type: (Any, Any, Any) -> None
            # torch.compile would trace the counting, and break the graph or fail on it.
            if not getattr(getattr(torch, "compiler", None), "is_compiling", never)():
                counter.count(optimizer)
                _listen()

        optimizers.register_optimizer_step_post_hook(hook)
    else:
        _wrap_step(optimizers.Optimizer, counter.count)


def _wrap_step(base, count):
    # type: (Any, Callable[[Any], None]) -> None
    """torch before 2.0 has no hooks, so each optimizer class gets its step() wrapped as it is defined."""
    import functools

    def wrap(cls):
        # type: (Any) -> None
        step = cls.__dict__.get("step")
        if type(step) is type(wrap):

            @functools.wraps(step)
            def counted(*args, **kwargs):
                # type: (*Any, **Any) -> Any
                result = step(*args, **kwargs)
                count(args[0])
                _listen()
                return result

            cls.step = counted

    def on_subclass(cls, **options):
        # type: (Any, **Any) -> None
        super(base, cls).__init_subclass__(**options)
        wrap(cls)

    for existing in base.__subclasses__():
        wrap(existing)
    base.__init_subclass__ = classmethod(on_subclass)  # type: ignore[arg-type,unused-ignore]


def _dump_in_loader_workers(signal_handling):
    # type: (Any) -> None
    """torch replaces a worker's handlers with some that print no stack. Ours go on top, and then call them."""
    import faulthandler

    set_handlers = signal_handling._set_worker_signal_handlers

    def set_both():
        # type: () -> None
        was_enabled = faulthandler.is_enabled()
        faulthandler.disable()
        set_handlers()
        if was_enabled:
            try:
                faulthandler.enable(2)
            except Exception:
                pass

    signal_handling._set_worker_signal_handlers = set_both


def _tell_of_ranks(c10d):
    # type: (Any) -> None
    """init_process_group ends with this call, which never waits, so no stack or traceback shows the wrapper."""
    update, loaded = c10d._update_default_pg, []  # type: Any, Any

    def update_and_tell(group):
        # type: (Any) -> None
        update(group)
        try:
            if group is not None:
                loaded[:] = loaded or [_load("trainwatch_ranks")]
                loaded[0]["joined"](c10d, group, _open_table)
        except Exception:
            if _is_the_jobs():
                raise

    c10d._update_default_pg = update_and_tell


class _TorchLookout(object):
    """On sys.meta_path, where it finds nothing: each import is only a moment to see what of torch is there."""

    def __init__(self):
        # type: () -> None
        self.waiting = [
            ("torch.optim.optimizer", "Optimizer", _count_steps_of),
            ("torch.utils.data._utils.signal_handling", "_set_worker_signal_handlers", _dump_in_loader_workers),
            ("torch.utils.data._utils.worker", "ManagerWatchdog", _listen_in_loader_workers),
            ("torch.distributed.distributed_c10d", "_update_default_pg", _tell_of_ranks),
        ]

    def find_spec(self, name, path=None, target=None):
        # type: (str, Any, Any) -> None
        for entry in list(self.waiting):
            try:
                module = sys.modules.get(entry[0])
                if hasattr(module, entry[1]):
                    self.waiting.remove(entry)
                    entry[2](module)
            except Exception:
                if entry in self.waiting and _is_the_jobs():  # torch's code may fail while it is being hooked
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
