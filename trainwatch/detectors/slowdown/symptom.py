"""What the rule finds when a job has slowed down."""

from dataclasses import dataclass

from trainwatch.history.step_times import Block, Phase
from trainwatch.model.step_stats import RunSummary


@dataclass(frozen=True)
class Slowdown:
    """Steps that have been slower than their baseline for long enough to be reported."""

    phase: Phase
    window: list[Block]  # These are the latest blocks of steps, which were compared with the baseline.
    since: float
    is_sudden: bool
    earlier: RunSummary | None = None  # This is set if the baseline is an earlier run, and not the start of this one.
