"""The watcher under `attach`: one process, which the job does not depend on."""

import os
import signal
from collections.abc import Sequence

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


def check_process(pid: int) -> None:
    find_it = "Find the job's pid with: pgrep -af python"
    stat, status = procfs.stat_of(pid), procfs.read(f"{pid}/status")
    if stat is None or stat.has_ended:
        raise TrainwatchError(f"there is no process {pid}, or it has ended", find_it)
    if (process := procfs.number(status, b"Tgid")) != pid:
        raise TrainwatchError(f"{pid} is a thread", f"Attach to its process: trainwatch attach {process}")
    if pid == os.getpid():
        raise TrainwatchError(f"process {pid} is this trainwatch", find_it)
    if os.geteuid() not in (0, owner := procfs.number(status, b"Uid")):
        hint = f'Attach as that user, or as root: sudo "$(command -v trainwatch)" attach {pid}'
        raise TrainwatchError(f"process {pid} belongs to another user (uid {owner})", hint)


def job_behind(pid: int) -> int:
    """A worker alone would seem to wait for nobody, so its parent is watched."""
    while (stat := procfs.stat_of(pid)) and commands.program(command := procfs.command_of(pid)).startswith("python"):
        is_worker = command == procfs.command_of(stat.parent) or "--multiprocessing-fork" in command
        if not (is_worker and "python" in procfs.link(f"{stat.parent}/exe")):
            break
        pid = stat.parent
    return pid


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
    return records.Ended(os.waitstatus_to_exitcode(last.wait_status) if last and last.has_ended else None)
