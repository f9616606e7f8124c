"""Hooks the probe into torch's DataLoader workers and process groups, once their modules are imported."""

MYPY = False
if MYPY:
    from typing import Any  # noqa: F401

    probe = None  # type: Any

_listener = probe.load("trainwatch_listener").listener


def listen_in_loader_workers(worker):
    # type: (Any) -> None
    """Lets a DataLoader worker answer the watcher between two batches, when it checks that its parent is alive."""
    is_alive = worker.ManagerWatchdog.is_alive

    def listen_too(self):
        # type: (Any) -> Any
        _listener.listen()
        return is_alive(self)

    worker.ManagerWatchdog.is_alive = listen_too


def dump_in_loader_workers(signal_handling):
    # type: (Any) -> None
    """Keeps faulthandler on in DataLoader workers.

    torch replaces a worker's handlers with some that print no stack. Ours go on top of those, and then call them.
    """
    import faulthandler

    set_handlers = signal_handling._set_worker_signal_handlers

    def set_both():
        # type: () -> None
        fd = probe.fault_dump_fd
        if fd is None:
            set_handlers()
            return
        faulthandler.disable()
        set_handlers()
        try:
            faulthandler.enable(fd)
        except Exception:
            if probe.is_jobs_exception():
                raise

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
