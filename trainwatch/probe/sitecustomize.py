"""trainwatch's probe. Every Python of the job imports it at start-up, because its folder is first on PYTHONPATH.

It allows stack dumps under Yama, turns on faulthandler, and counts optimizer steps. It never raises, blocks, prints
or imports torch, and the sitecustomize that it hides still runs. The syntax is that of Python 2.7 and 3.6.

Steps go into a table in memory that the watcher reads: 4096 slots of two native 64-bit numbers, pid and count.
"""

import os
import sys

MYPY = False
if MYPY:
    from typing import Any, Callable  # noqa: F401

_SLOTS = 4096
_SLOT_BYTES = 16
_PR_SET_PTRACER = 0x59616D61


def _open_table():
    # type: () -> int
    front, fd, name = os.environ["TRAINWATCH_PROBE"].split(":")[:3]
    path = "/proc/%s/fd/%s" % (front, fd)
    if name not in os.readlink(path):  # trainwatch has gone, and its pid is someone else's
        raise OSError(path)
    return os.open(path, os.O_RDWR)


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


class _StepCounter(object):
    def __init__(self):
        # type: () -> None
        self.table = None  # type: Any
        self.broken = False

    def count(self):
        # type: () -> None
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
            pid = os.getpid()
            slot = pid % _SLOTS * 2
            self.table[slot] = pid
            self.table[slot + 1] += 1
        except Exception:
            pass


def _count_steps_of(optimizers):
    # type: (Any) -> None
    count = _StepCounter().count
    torch = sys.modules["torch"]

    def never():
        # type: () -> bool
        return False

    if hasattr(optimizers, "register_optimizer_step_post_hook"):

        def hook(optimizer, args, kwargs):
            # type: (Any, Any, Any) -> None
            # torch.compile would trace the counting, and break the graph or fail on it.
            if not getattr(getattr(torch, "compiler", None), "is_compiling", never)():
                count()

        optimizers.register_optimizer_step_post_hook(hook)
    else:
        _wrap_step(optimizers.Optimizer, count)


def _wrap_step(base, count):
    # type: (Any, Callable[[], None]) -> None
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
                count()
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


class _TorchLookout(object):
    """On sys.meta_path, where it finds nothing: each import is only a moment to see what of torch is there."""

    def __init__(self):
        # type: () -> None
        self.waiting = [
            ("torch.optim.optimizer", "Optimizer", _count_steps_of),
            ("torch.utils.data._utils.signal_handling", "_set_worker_signal_handlers", _dump_in_loader_workers),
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
                pass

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
    here = os.path.dirname(os.path.abspath(__file__))
    sys.path[:] = [each for each in sys.path if os.path.abspath(each) != here]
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
    for _part in (_allow_stack_dumps, _announce, _write_whole_lines, _dump_on_fatal_signals, _look_out_for_torch):
        try:
            _part()
        except Exception:
            pass
    _run_the_hidden_sitecustomize()
