"""Hooks the probe into torch. trainwatch_probe.py calls each public function once its module is imported."""

import sys

MYPY = False
if MYPY:
    from typing import Any, Callable  # noqa: F401

    from trainwatch.probe import trainwatch_layout as layout

    probe = None  # type: Any

# A job may make a new optimizer for every step, so that none ever repeats. This bounds the ids that are kept.
_MAX_OPTIMIZERS_IN_A_ROUND = 2000
# An optimizer that first steps after this many rounds means that the job has turned to other work.
_FIRST_ROUNDS = 20


class _StepCounter(object):
    """Counts training steps as rounds. In a round any number of optimizers may step, each of them once."""

    def __init__(self):
        # type: () -> None
        import weakref

        self.table = None  # type: Any
        self.has_tried_to_map = False
        self.known_optimizers = weakref.WeakValueDictionary()  # type: Any
        self.in_this_round = set()  # type: Any
        self.rounds = 0
        self.weak_reference = weakref.ref  # type: Any
        self.latest_optimizer = lambda: None  # type: Any

    def count(self, optimizer):
        # type: (Any) -> None
        try:
            if self.table is None:
                if self.has_tried_to_map:
                    return
                self.has_tried_to_map = True
                probe.load("trainwatch_caller").caller.end()  # From now on each step is a moment to answer.
                self.map_table()
            pid = probe.real.getpid()
            key = id(optimizer)
            slot = pid % layout.SLOTS * layout.STEP_SLOT_NUMBERS
            count_at = slot + layout.STEP_COUNT
            self.table[slot + layout.STEP_PID] = pid
            if key in self.in_this_round or len(self.in_this_round) in (0, _MAX_OPTIMIZERS_IN_A_ROUND):
                self.in_this_round.clear()
                self.rounds += 1
                self.table[count_at] += 1
            self.in_this_round.add(key)
            if self.latest_optimizer() is not optimizer:  # This is rare, and what follows is slow.
                self.note_other_optimizer(optimizer, count_at)
        except Exception:
            if probe.is_jobs_exception():
                raise

    def map_table(self):
        # type: () -> None
        import mmap

        fd = probe.open_table()
        try:
            self.table = memoryview(mmap.mmap(fd, layout.STEPS_BYTES)).cast("q")
        finally:
            probe.real.close(fd)

    def note_other_optimizer(self, optimizer, count_at):
        # type: (Any, int) -> None
        self.latest_optimizer = self.weak_reference(optimizer)
        if id(optimizer) not in self.known_optimizers:
            self.known_optimizers[id(optimizer)] = optimizer
            if self.rounds > _FIRST_ROUNDS:
                self.table[count_at] = (self.table[count_at] + layout.LATER_OPTIMIZER) % layout.STEP_COUNT_WRAPS_AT


def listen_in_loader_workers(worker):
    # type: (Any) -> None
    """Lets a DataLoader worker answer the watcher between two batches, when it checks that its parent is alive."""
    is_alive = worker.ManagerWatchdog.is_alive

    def listen_too(self):
        # type: (Any) -> Any
        probe.listener.listen()
        return is_alive(self)

    worker.ManagerWatchdog.is_alive = listen_too


def count_steps_of(optimizers):
    # type: (Any) -> None
    """Counts every optimizer step, and answers the watcher after it. `optimizers` is torch.optim.optimizer."""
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
    """Wraps step() in each optimizer class as it is defined, since torch before 2.0 has no hooks."""
    import functools

    def wrap(cls):
        # type: (Any) -> None
        step = cls.__dict__.get("step")
        is_plain_function = type(step) is type(wrap)
        if is_plain_function:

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

    for subclass in base.__subclasses__():
        wrap(subclass)
    base.__init_subclass__ = classmethod(on_subclass)  # type: ignore[arg-type,unused-ignore]


def dump_in_loader_workers(signal_handling):
    # type: (Any) -> None
    """Keeps faulthandler on in DataLoader workers.

    torch replaces a worker's handlers with some that print no stack. Ours go on top of those, and then call them.
    """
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


def announce_ranks(c10d):
    # type: (Any) -> None
    """Tells the watcher this process's rank when it joins a process group.

    init_process_group ends with the wrapped call, which never waits, so no stack or traceback shows the wrapper.
    """
    update = c10d._update_default_pg

    def update_and_announce(group):
        # type: (Any) -> None
        update(group)
        try:
            if group is not None:
                probe.load("trainwatch_ranks").announce_rank(c10d, group)
        except Exception:
            if probe.is_jobs_exception():
                raise

    c10d._update_default_pg = update_and_announce
