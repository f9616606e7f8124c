"""Reads the figures for the timeline from the rest of the history."""

from typing import TYPE_CHECKING

from trainwatch.history.run_position import run_position
from trainwatch.history.timeline import Figures

if TYPE_CHECKING:
    from trainwatch.history.history import History


class FigureReader:
    def __init__(self, history: "History") -> None:
        self._history = history
        self._losses_read = 0

    def read(self) -> Figures:
        """Returns the figures of this sample. A loss is among them only if it is new."""
        history = self._history
        readings = [gpu.last for gpu in history.gpus.ours]
        utilizations = [reading.busy_percent for reading in readings if reading.busy_percent is not None]
        losses = history.output.losses
        has_new_loss = losses.count != self._losses_read
        self._losses_read = losses.count
        return Figures(
            t=history.now,
            step_s=history.timeline.step_time(history.step_counters.best),
            loss=losses.position.loss if has_new_loss else None,
            memory_bytes=sum(history.gauges.own_bytes.values()) or None,
            gpu_percent=sum(utilizations) / len(utilizations) if utilizations else None,
            gpu_mhz=min((reading.clock_mhz for reading in readings if reading.clock_mhz), default=None),
            step=run_position(history).step,
            gpu_bytes=max((reading.used_bytes for reading in readings if reading.used_bytes), default=None),
        )
