"""The probe's hooks into torch. trainwatch_probe.py calls each once its part of torch is imported."""

import sys

MYPY = False
if MYPY:
    from typing import Any, Callable  # noqa: F401

    probe = None  # type: Any

_OPTIMIZERS_IN_A_ROUND = 2000
_FIRST_ROUNDS = 20
_A_LATER_OPTIMIZER = 1 << 40  # they are counted in the high bits: each means other work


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
                probe.load("trainwatch_caller").caller.end()  # from now on each step is a moment to answer
                import mmap

                fd = probe.open_table()
                try:
                    self.table = memoryview(mmap.mmap(fd, probe.SLOTS * probe.SLOT_BYTES)).cast("q")
                finally:
                    probe.real.close(fd)
            pid, key = probe.real.getpid(), id(optimizer)
            slot = pid % probe.SLOTS * 2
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
            if probe.is_the_jobs():
                raise


def listen_in_loader_workers(worker):
    # type: (Any) -> None
    """A worker asks between two batches whether its parent is alive."""
    is_alive = worker.ManagerWatchdog.is_alive

    def listen_too(self):
        # type: (Any) -> Any
        probe.listener.listen()
        return is_alive(self)

    worker.ManagerWatchdog.is_alive = listen_too


def count_steps_of(optimizers):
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
                probe.listener.listen()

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
                probe.listener.listen()
                return result

            cls.step = counted

    def on_subclass(cls, **options):
        # type: (Any, **Any) -> None
        super(base, cls).__init_subclass__(**options)
        wrap(cls)

    for existing in base.__subclasses__():
        wrap(existing)
    base.__init_subclass__ = classmethod(on_subclass)  # type: ignore[arg-type,unused-ignore]


def dump_in_loader_workers(signal_handling):
    # type: (Any) -> None
    """torch replaces a worker's handlers with some that print no stack. Ours go on top, and then call them."""
    import faulthandler

    set_handlers = signal_handling._set_worker_signal_handlers

    def set_both():
        # type: () -> None
        fd = probe.fault_dump.fd
        if fd is None:
            set_handlers()
            return
        faulthandler.disable()
        set_handlers()
        try:
            faulthandler.enable(fd)
        except Exception:
            pass

    signal_handling._set_worker_signal_handlers = set_both


def tell_of_ranks(c10d):
    # type: (Any) -> None
    """init_process_group ends with this call, which never waits, so no stack or traceback shows the wrapper."""
    update = c10d._update_default_pg

    def update_and_tell(group):
        # type: (Any) -> None
        update(group)
        try:
            if group is not None:
                probe.load("trainwatch_ranks").joined(c10d, group)
        except Exception:
            if probe.is_the_jobs():
                raise

    c10d._update_default_pg = update_and_tell
