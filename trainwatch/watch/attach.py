"""The watcher under `attach`. It is one process, and the job does not depend on it."""

import os
import signal
from collections.abc import Sequence

from trainwatch.ecosystem.libraries.python import SPAWNED_WORKER_ARGUMENT
from trainwatch.model import records
from trainwatch.model.errors import TrainwatchError
from trainwatch.parse import commands
from trainwatch.parse.redact import Redactor
from trainwatch.sensors import procfs
from trainwatch.sensors.followed_files import LogFiles
from trainwatch.sensors.stacks import StackDumper
from trainwatch.sensors.tree import Tree
from trainwatch.sensors.watched_job import WatchedJob
from trainwatch.watch.parent import Parent
from trainwatch.watch.watcher import Watcher
from trainwatch.watch.watcher_spec import WatcherSpec


def check_process(pid: int, command: str = "attach") -> None:
    """Raises an error with a hint unless `pid` is a running process that this user may watch."""
    find_it = "Find the job's pid with: trainwatch ps"
    stat, status = procfs.stat_of(pid), procfs.read(f"{pid}/status")
    if stat is None or stat.has_ended:
        raise TrainwatchError(f"there is no process {pid}, or it has ended", find_it)
    if (process := procfs.number(status, b"Tgid")) != pid:
        raise TrainwatchError(f"{pid} is a thread", f"Give the pid of its process: trainwatch {command} {process}")
    if pid == os.getpid():
        raise TrainwatchError(f"process {pid} is this trainwatch", find_it)
    owner = procfs.number(status, b"Uid")
    if os.geteuid() not in (0, owner):
        hint = f'{command.title()} as that user, or as root: sudo "$(command -v trainwatch)" {command} {pid}'
        raise TrainwatchError(f"process {pid} belongs to another user (uid {owner})", hint)


def job_behind(pid: int) -> int:
    """Returns the main process if `pid` is a worker. A worker on its own would seem to wait for nobody."""
    while (stat := procfs.stat_of(pid)) and _is_python_worker(pid, stat.parent):
        pid = stat.parent
    return pid


def _is_python_worker(pid: int, parent: int) -> bool:
    command = procfs.command_of(pid)
    if not commands.program(command).startswith("python"):
        return False
    is_forked_or_spawned = command == procfs.command_of(parent) or SPAWNED_WORKER_ARGUMENT in command
    return is_forked_or_spawned and "python" in procfs.link(f"{parent}/exe")


def attach(pid: int, spec: WatcherSpec, redactor: Redactor, named_logs: Sequence[str]) -> bool:
    """Watches until the job ends or the user detaches. Returns whether trainwatch stopped the job."""
    outputs = procfs.output_pipes(pid)
    logs = LogFiles(redactor, named_logs)
    logs.follow_copiers_of(outputs)
    dumper = StackDumper(spec.py_spy, spec.settings.stacks.enabled, attached=True, redactor=redactor)
    job = WatchedJob(spec.settings, redactor, Tree(pid, redactor), dumper, logs)
    started = spec.started("attach", pid, redactor.text(procfs.link(f"{pid}/cwd")), outputs)
    watcher = Watcher(spec, started, job, Parent())
    watcher.finish(_watch_until_end(watcher, pid, _catch_signals()))
    return watcher.stopping.has_stopped_job


def _catch_signals() -> int:
    """Returns a descriptor that becomes readable when a signal asks the watcher to detach."""
    signalled, wake = os.pipe2(os.O_NONBLOCK | os.O_CLOEXEC)
    signal.set_wakeup_fd(wake)
    numbers = [signal.SIGINT, signal.SIGTERM]
    if signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:  # Under nohup it must stay ignored.
        numbers.append(signal.SIGHUP)
    for number in numbers:
        signal.signal(number, lambda *_: None)
    return signalled


def _watch_until_end(watcher: Watcher, pid: int, signalled: int) -> records.Ended:
    first = procfs.stat_of(pid)
    while first and procfs.is_running(pid, first.start_ticks):
        if watcher.turn([signalled]):
            watcher.deliver(records.Interrupted())
            return records.Ended(detached=True)
    # The exit status can be read only while the process is a zombie.
    last = procfs.stat_of(pid)
    wait_status = last.wait_status if last and last.has_ended else None
    return records.Ended(None if wait_status is None else os.waitstatus_to_exitcode(wait_status))
