"""Answers `Inspect`, each topic on a thread of its own."""

import time
from collections.abc import Callable

from trainwatch.concurrency import SingleFlightWorker
from trainwatch.model.effects import Inspect
from trainwatch.model.records import Inspection
from trainwatch.model.usage import Topic
from trainwatch.sensors import leak_details
from trainwatch.sensors.resources import ResourceSensor
from trainwatch.sensors.stacks import StackDumper
from trainwatch.sensors.tree import Tree
from trainwatch.sensors.variables import Variables


class Inspections:
    def __init__(
        self, tree: Tree, dumper: StackDumper, resources: ResourceSensor, table: int | None, clean: Callable[[str], str]
    ) -> None:
        self._tree, self._dumper, self._resources, self._clean = tree, dumper, resources, clean
        self._variables = None if table is None else Variables(table, clean)
        self._workers: dict[Topic, SingleFlightWorker] = {}
        self._began = time.monotonic()

    def start(self, request: Inspect, deliver: Callable[[Inspection], None]) -> None:
        def answer() -> None:
            try:
                deliver(self._inspect(request))
            except Exception as error:
                deliver(Inspection(request.topic, request.subject, failure=self._clean(str(error))))

        if request.topic not in self._workers:
            self._workers[request.topic] = SingleFlightWorker(request.topic)
        self._workers[request.topic].wait(0.05)
        self._workers[request.topic].start(answer)

    def _inspect(self, request: Inspect) -> Inspection:
        inspection, resources = Inspection(request.topic, request.subject), self._resources
        process = next((each for each in self._tree.living if each.pid == request.subject), None)
        if isinstance(request.subject, str):
            age_s = time.monotonic() - self._began
            inspection.groups = leak_details.new_files(
                resources.root, request.subject, resources.folders, age_s, self._clean
            )
        elif process is None:
            inspection.failure = "the process has ended"
        elif request.topic == "descriptors":
            inspection.groups = leak_details.descriptors(process.pid, self._clean)
        elif request.topic == "threads":
            inspection.groups = leak_details.threads(self._dumper.dump(process), self._clean)
        elif self._variables:
            return self._variables.inspect(request)
        return inspection
