"""The watcher's process under `run`. Front starts it, and job/analyser_link.py lists their messages."""

import os
import sys

import msgspec

from trainwatch.job import spawn
from trainwatch.model import records
from trainwatch.parse.redact import redactor_for
from trainwatch.sensors import procfs
from trainwatch.sensors.followed_files import LogFiles
from trainwatch.sensors.messages import ProbeMessages
from trainwatch.sensors.notebooks import Cells
from trainwatch.sensors.output import FaultDumps, Tap
from trainwatch.sensors.ranks import RankTable
from trainwatch.sensors.stacks import StackDumper
from trainwatch.sensors.steps import StepTable
from trainwatch.sensors.tasks import TaskRequests
from trainwatch.sensors.tree import Tree
from trainwatch.sensors.watched_job import WatchedJob
from trainwatch.watch.parent import Parent
from trainwatch.watch.watcher import Watcher
from trainwatch.watch.watcher_spec import WatcherSpec


def main() -> None:
    """Watches the job. A bug here is printed, and leaves the job running."""
    try:
        spawn.name_this_process()
        _watch(*sys.argv[2:])
    except Exception as error:
        spawn.say(f"the watcher failed ({error!r}). The job keeps running, but is not watched")
    os._exit(0)  # A normal exit could hang, because a sensor's thread may be stuck.


def _watch(channels: str, job: str, plan: str, messages: str, replies: str, probe: str, taps: str, files: str) -> None:
    """Takes front's command-line arguments: names and descriptor numbers, with commas between several."""
    pid = int(job)
    names = list(filter(None, channels.split(",")))
    spec = msgspec.msgpack.decode(os.pread(int(plan), os.fstat(int(plan)).st_size, 0), type=WatcherSpec)
    # The values are decoded as the output is, in which they will be looked for.
    environment = {os.fsdecode(name): value.decode(errors="replace") for name, value in os.environb.items()}
    redactor = redactor_for(spec.settings.notify, environment)
    redacted = msgspec.structs.replace(spec, command=redactor.command(spec.command))
    logs = LogFiles(redactor)
    for fd in _numbers(files):
        path = f"/proc/self/fd/{fd}"
        logs.follow(path, procfs.link(f"self/fd/{fd}"), spec.output_sizes.get(os.fstat(fd).st_ino, 0))
    table, faults, pipe = _numbers(probe) or (None, None, None)
    from_probe = None if pipe is None else ProbeMessages(pipe)
    tasks = None if table is None or from_probe is None else TaskRequests(table, from_probe)
    settings = spec.settings
    watched = WatchedJob(
        settings,
        redactor,
        Tree(pid, redactor, adopter=os.getppid()),
        StackDumper(
            spec.py_spy,
            settings.stacks.enabled,
            attached=False,
            redactor=redactor,
            cells=Cells(from_probe),
            tasks=tasks,
        ),
        logs,
        taps=[Tap(fd, name, redactor) for fd, name in zip(_numbers(taps), names, strict=True)],
        steps=None if table is None else StepTable(table, settings.growth.variables),
        ranks=None if table is None else RankTable(table, settings.ranks.flight_recorder),
        faults=None if faults is None else FaultDumps(faults, redactor),
        messages=from_probe,
    )
    outputs = list(dict.fromkeys([*names, *procfs.output_pipes(pid)]))
    cwd = redactor.text(procfs.link("self/cwd"))
    parent = Parent(int(messages), int(replies))
    watcher = Watcher(spec, redacted.started("run", pid, cwd, outputs), watched, parent)
    watcher.finish(_until_the_end(watcher, watched.tree, parent, pid))
    if (wait_s := watcher.stopping.restarts_after_s) is not None:
        spec = watcher.next_spec()
        spec.output_sizes = {status.st_ino: status.st_size for status in map(os.fstat, _numbers(files))}
        os.ftruncate(int(plan), os.pwrite(int(plan), msgspec.msgpack.encode(spec), 0))
        parent.tell("restart", wait_s)


def _until_the_end(watcher: Watcher, tree: Tree, parent: Parent, job: int) -> records.Ended:
    # Front has named its helpers already, and the first sample must not take them for the job's.
    while parent.fds:
        parent.listen(watcher.deliver)
        tree.ours |= parent.helpers
        if parent.status is not None:
            return records.Ended(parent.status)
        while parent.fds and not watcher.turn(parent.fds):
            continue
    # Front was killed, and the job keeps running without it.
    while True:
        watcher.turn()
        if not any(process.pid == job for process in tree.living):
            return records.Ended()


def _numbers(text: str) -> list[int]:
    return [int(number) for number in text.split(",") if number]
