"""The sensor for the switches for debugging: those that the probe reads, and those in a process's environment."""

import re
from collections.abc import Iterator

from msgspec import Struct

from trainwatch.ecosystem.debug_switches import SWITCHES, switches_set_in
from trainwatch.history.bounded import BoundedDict
from trainwatch.model.records import Switched
from trainwatch.model.stacks import Frame
from trainwatch.parse.source import function_at
from trainwatch.parse.user_code import is_users
from trainwatch.sensors import procfs
from trainwatch.sensors.places import SentPlace
from trainwatch.sensors.probe_sensor import ProbeSensor
from trainwatch.sensors.sensor import Schedule
from trainwatch.sensors.watched_job import WatchedJob

SEARCHES_KEPT = 64


class _Sent(Struct):
    """Is what probe/trainwatch_switches.py sends."""

    key: str
    is_on: bool | None = None
    files: list[str] = []
    line: SentPlace | None = None


class SwitchSensor(ProbeSensor):
    name = "debugging switches"
    topics = ("switches",)
    schedule = Schedule()

    def __init__(self, job: WatchedJob) -> None:
        super().__init__(job)
        self._environments_read: set[int] = set()
        self._found: BoundedDict[tuple[str, ...], Frame | None] = BoundedDict(SEARCHES_KEPT)

    def may_have_news(self) -> bool:
        return self._have_processes_changed() or super().may_have_news()

    def read(self, sample_number: int) -> Iterator[Switched]:
        yield from self._from_environments()
        for pid, sent in self._take("switches", _Sent):
            if sent.line is None:
                place = self._search(pid, sent)
                yield Switched(pid, sent.key, sent.is_on, place, is_place_searched=bool(place))
            elif is_users(sent.line[0]):
                yield Switched(pid, sent.key, place=self._places.frame(pid, sent.line))

    def _from_environments(self) -> Iterator[Switched]:
        """A fork is left out, because a loader may start new ones all the time."""
        pids = {process.pid for process in self._job.tree.living if process.framework and not process.forked}
        for pid in pids - self._environments_read:
            for key, variable in switches_set_in(procfs.environment_of(pid)):
                yield Switched(pid, key, variable=variable)
        self._environments_read = pids

    def _search(self, pid: int, sent: _Sent) -> Frame | None:
        """Returns the line that could set the switch, if the user's files have only one."""
        question = (sent.key, *sent.files)
        if question not in self._found:
            setter = re.compile(SWITCHES[sent.key].setter)
            places = []
            for file in sent.files:
                lines = self._places.lines_of(pid, file)
                numbers = [number for number, line in enumerate(lines, 1) if setter.search(line.partition("#")[0])]
                places += [(file, function_at(lines, number) or "<module>", number) for number in numbers[:2]]
            self._found[question] = self._places.frame(pid, places[0]) if len(places) == 1 else None
        return self._found[question]
