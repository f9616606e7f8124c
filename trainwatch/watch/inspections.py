"""Answers `Inspect`, each topic on a thread of its own."""

import time
from collections.abc import Callable

from trainwatch.model.effects import Inspect
from trainwatch.model.holdings import Topic
from trainwatch.model.records import Inspection
from trainwatch.sensors import inventory
from trainwatch.sensors.errand import Errand
from trainwatch.sensors.looks import Looker
from trainwatch.sensors.resources import ResourceSensor
from trainwatch.sensors.tree import Tree
from trainwatch.sensors.variables import Variables


class Inspections:
    def __init__(
        self, tree: Tree, looker: Looker, resources: ResourceSensor, table: int | None, clean: Callable[[str], str]
    ) -> None:
        self._tree, self._looker, self._resources, self._clean = tree, looker, resources, clean
        self._variables = None if table is None else Variables(table, clean)
        self._errands: dict[Topic, Errand] = {}
        self._began = time.monotonic()

    def start(self, request: Inspect, deliver: Callable[[Inspection], None]) -> None:
        def answer() -> None:
            try:
                deliver(self._inspect(request))
            except Exception as error:
                deliver(Inspection(request.topic, request.subject, failure=self._clean(str(error))))

        if request.topic not in self._errands:
            self._errands[request.topic] = Errand(request.topic)
        self._errands[request.topic].wait(0.05)
        self._errands[request.topic].start(answer)

    def _inspect(self, request: Inspect) -> Inspection:
        inspection, resources = Inspection(request.topic, request.subject), self._resources
        process = next((each for each in self._tree.living if each.pid == request.subject), None)
        if isinstance(request.subject, str):
            age_s = time.monotonic() - self._began
            inspection.groups = inventory.new_files(
                resources.root, request.subject, resources.folders, age_s, self._clean
            )
        elif process is None:
            inspection.failure = "the process has ended"
        elif request.topic == "descriptors":
            inspection.groups = inventory.descriptors(process.pid, self._clean)
        elif request.topic == "threads":
            inspection.groups = inventory.threads(self._looker.look(process), self._clean)
        elif self._variables:
            return self._variables.inspect(request)
        return inspection
