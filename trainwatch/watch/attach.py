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
from trainwatch.watch.collector import Collector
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
    """Returns when the job ends or the user detaches. True if the job was stopped."""
    outputs = procfs.output_pipes(pid)
    logs = LogFiles(redactor, named_logs)
    logs.follow_copiers_of(outputs)
    dumper = StackDumper(spec.py_spy, spec.settings.stacks.enabled, True, redactor)
    collector = Collector(Tree(pid, redactor), dumper, logs, redactor)
    watcher = Watcher(
        spec,
        spec.started("attach", pid, redactor.text(procfs.link(f"{pid}/cwd")), outputs),
        collector,
        Parent(),
    )
    signalled, wake = os.pipe2(os.O_NONBLOCK | os.O_CLOEXEC)
    signal.set_wakeup_fd(wake)
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        if number != signal.SIGHUP or signal.getsignal(number) != signal.SIG_IGN:  # nohup
            signal.signal(number, lambda *_: None)
    first = procfs.stat_of(pid)
    while first and (now := procfs.stat_of(pid)) and now.start_ticks == first.start_ticks and not now.has_ended:
        if watcher.turn([signalled]):
            watcher.deliver(records.Interrupted())
            watcher.finish(records.Ended(detached=True))
            return watcher.stopping.has_stopped_job
    last = procfs.stat_of(pid)
    watcher.finish(records.Ended(os.waitstatus_to_exitcode(last.wait_status) if last and last.has_ended else None))
    return watcher.stopping.has_stopped_job
