"""Reports what is about to run out: file descriptors, threads, a disk, /dev/shm or memory.

It stays quiet for a disk that is only being written to, or that others fill slowly. The settings are those of `growth`.
"""

from trainwatch.detectors.growth import rule as growth_rule
from trainwatch.detectors.growth.detector import GrowthDetector
from trainwatch.detectors.growth.symptoms import Growth
from trainwatch.detectors.protocol import Detector
from trainwatch.detectors.registry import Inputs
from trainwatch.detectors.resource import explain
from trainwatch.detectors.resource.checkpoint_space import CheckpointSpaceDetector
from trainwatch.detectors.resource.low_memory import LowMemoryDetector
from trainwatch.history.gauges import SHM, GaugeName
from trainwatch.model.incident import Incident
from trainwatch.model.kinds import Cause
from trainwatch.model.records import Inspection
from trainwatch.model.usage import Topic

_TOPIC_OF_GAUGE: dict[GaugeName, Topic] = {
    GaugeName.DESCRIPTORS: "descriptors",
    GaugeName.THREADS: "threads",
    GaugeName.DISK_SPACE: "folders",
    GaugeName.INODES: "folders",
}


def create(inputs: Inputs) -> list[Detector]:
    return [ResourceGrowthDetector(inputs), LowMemoryDetector(inputs), CheckpointSpaceDetector(inputs)]


class ResourceGrowthDetector(GrowthDetector):
    kind = "resource"
    gauge_names = tuple(_TOPIC_OF_GAUGE)

    def cause_of(self, growth: Growth) -> Cause:
        return explain.cause_of(growth.gauge)

    def topic_for(self, growth: Growth) -> Topic:
        return _TOPIC_OF_GAUGE[growth.gauge.name]

    def is_harmless(self, growth: Growth, answer: Inspection | None) -> bool:
        return not growth_rule.concerns_the_job(self._history, growth, explain.is_in_own_folders(growth, answer))

    def explain(self, growth: Growth, answer: Inspection | None) -> Incident:
        return explain.write_incident(self._history, growth, answer)

    def is_reported_already(self, growth: Growth) -> bool:
        if self.cause_of(growth) == "disk":
            return False  # Each disk gets an incident of its own.
        # Shared memory that the job keeps fills /dev/shm too. Until that is nearly full, it is a `memory_growth`.
        shared = self._history.gauges.get(GaugeName.SHARED_MEMORY) if growth.gauge.path == SHM else None
        if shared and not self.is_limit_near(growth.gauge) and growth_rule.longest_observed(self._history, shared):
            return True
        return super().is_reported_already(growth)
