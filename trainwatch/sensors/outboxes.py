"""Fetches the probe's messages from processes in another user namespace, which cannot open the watcher's pipe."""

import contextlib
import os
from collections.abc import Iterable

from trainwatch.history.bounded import BoundedDict
from trainwatch.model.records import Record
from trainwatch.probe import trainwatch_layout as layout
from trainwatch.sensors import procfs
from trainwatch.sensors.messages import READ_BYTES
from trainwatch.sensors.sensor import Schedule, Sensor
from trainwatch.sensors.watched_job import WatchedJob

OUTBOXES_KEPT = 256


class OutboxSensor(Sensor):
    """Makes no records itself. The sensors of each topic do."""

    name = "messages from namespaces"
    schedule = Schedule(is_awaited=True)

    def __init__(self, job: WatchedJob) -> None:
        super().__init__(job)
        self._namespace = procfs.link("self/ns/user")
        self._is_elsewhere: dict[int, bool] = {}
        self._read_up_to: BoundedDict[int, int] = BoundedDict(OUTBOXES_KEPT)  # This is by inode, which forks share.

    @property
    def is_active(self) -> bool:
        return self._job.messages is not None

    def may_have_news(self) -> bool:
        return self._have_processes_changed() or any(self._is_elsewhere.values())

    def read(self, sample_number: int) -> Iterable[Record]:
        known = self._is_elsewhere
        pids = [process.pid for process in self._job.tree.living if process.python]
        self._is_elsewhere = {pid: known[pid] if pid in known else self._has_own_namespace(pid) for pid in pids}
        for pid in filter(self._is_elsewhere.get, pids):
            with contextlib.suppress(OSError):  # The process has ended.
                for fd in procfs.numbers_in(f"{pid}/fd"):
                    if fd >= layout.OUTBOX_FROM_FD and layout.OUTBOX_NAME in procfs.link(f"{pid}/fd/{fd}"):
                        self._fetch(f"/proc/{pid}/fd/{fd}")
        return ()

    def _has_own_namespace(self, pid: int) -> bool:
        return procfs.link(f"{pid}/ns/user") not in ("", self._namespace)

    def _fetch(self, path: str) -> None:
        assert self._job.messages
        with open(path, "rb") as outbox:
            status = os.fstat(outbox.fileno())
            start = self._read_up_to.get(status.st_ino, 0)
            start = outbox.seek(start if start <= status.st_size else 0)
            lines, newline, _ = outbox.read(READ_BYTES).rpartition(b"\n")
        self._read_up_to[status.st_ino] = start + len(lines + newline)
        self._job.messages.add(lines)
