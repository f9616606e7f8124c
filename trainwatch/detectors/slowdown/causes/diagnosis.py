"""What each check of a cause returns, and the thresholds that the checks share."""

from dataclasses import dataclass, field
from typing import Literal

from trainwatch.model.incident import Confidence
from trainwatch.model.kinds import SlowdownCause
from trainwatch.model.stacks import Frame
from trainwatch.model.step_stats import GpuMeans, Hotspot

# A cause must account for this share of the extra time. It is below a half, since every measurement misses some.
EXPLAINS_FROM = 0.4
MOSTLY = 0.5

Blamed = Literal["trainer", "worker"]


@dataclass
class SlowdownDiagnosis:
    """One cause that fits the measurements, in the words of the incident."""

    cause: SlowdownCause
    summary: str  # This clause ends the headline. It is empty if nothing is known.
    evidence: list[str]
    advice: str
    confidence: Confidence = "high"
    gpu: GpuMeans | None = None
    hotspot: Hotspot | None = None
    blames: Blamed | None = None
    unseen: list[str] = field(default_factory=list)
    is_secondhand: bool = False

    @property
    def place(self) -> Frame | None:
        return self.hotspot.place if self.hotspot else None
