"""Reports memory, on the host or a GPU, that keeps growing, and names the variable where the probe can find it.

It stays quiet for start-up, for a cache or buffer that will fit, and for an evaluation that gives its memory back.
The settings are those of `growth`.
"""

from trainwatch.detectors.growth.detector import GrowthDetector
from trainwatch.detectors.growth.symptoms import Growth
from trainwatch.detectors.inputs import Inputs
from trainwatch.detectors.memory_growth import explain, variables
from trainwatch.detectors.memory_growth.cause import cause_of
from trainwatch.detectors.protocol import Detector
from trainwatch.history.gauges import GaugeName
from trainwatch.model.incident import Incident
from trainwatch.model.kinds import Cause
from trainwatch.model.records import Inspection
from trainwatch.model.usage import Topic


def create(inputs: Inputs) -> list[Detector]:
    return [MemoryGrowthDetector(inputs)]


class MemoryGrowthDetector(GrowthDetector):
    kind = "memory_growth"
    gauge_names = (GaugeName.PROCESSES, GaugeName.PRIVATE_MEMORY, GaugeName.SHARED_MEMORY, GaugeName.GPU_MEMORY)

    def cause_of(self, growth: Growth) -> Cause:
        return cause_of(growth)

    def topic_for(self, growth: Growth) -> Topic | None:
        can_scan = self._history.started.probe and self._history.settings.growth.variables
        return "variables" if can_scan and self.cause_of(growth) != "process_count" else None

    def is_harmless(self, growth: Growth, answer: Inspection | None) -> bool:
        return variables.room_when_full(growth, answer) is not None

    def explain(self, growth: Growth, answer: Inspection | None) -> Incident:
        return explain.write_incident(self._history, growth, answer)
