"""Reports a loss that stays NaN or infinite, or stays far above its best.

It stays quiet for a lone overflow, a spike that recovers, and the swings of a GAN or of reinforcement learning.
A divergence that ends in NaN is one incident. The setting is `loss.hold`.
"""

from trainwatch.detectors.inputs import Inputs
from trainwatch.detectors.loss import rule
from trainwatch.detectors.loss.explain import describe_recovery, write_incident
from trainwatch.detectors.protocol import Cleared, Detector, Firing, Signals
from trainwatch.history.losses import Series
from trainwatch.model import records


def create(inputs: Inputs) -> list[Detector]:
    return [LossDetector(inputs)]


class LossDetector:
    observes = (records.Output, records.Ended)

    def __init__(self, inputs: Inputs) -> None:
        self._history, self._incidents = inputs.history, inputs.incidents
        self._reported_series: Series | None = None

    def observe(self, record: records.Record) -> Signals:
        if isinstance(record, records.Ended) and record.detached:
            return
        at_end = isinstance(record, records.Ended)
        tracked = self._incidents.get("loss")
        bad = rule.bad_loss(self._history, at_end)
        if bad is None or self._incidents.is_muted("loss", bad.cause):
            series = self._reported_series
            if tracked and series and rule.has_recovered(series):
                yield Cleared(tracked, describe_recovery(series))
            return

        is_news = tracked is None or (bad.cause == "non_finite" and tracked.incident.cause == "diverging")
        has_new_value = tracked is not None and bad.episode.last.t > tracked.opened_at
        if is_news:
            self._reported_series = bad.series
        if is_news or (has_new_value and not at_end):
            yield Firing(
                "loss", bad.cause, lambda: write_incident(self._history, *bad), revises=is_news, job_is_over=at_end
            )
