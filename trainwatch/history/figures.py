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
        self._validation_loss = ""

    def read(self) -> Figures:
        """Returns the figures of this sample. A loss, of training or of validation, is among them only if it is new."""
        history = self._history
        readings = [gpu.last for gpu in history.gpus.ours]
        utilizations = [reading.busy_percent for reading in readings if reading.busy_percent is not None]
        losses = history.output.losses
        has_new_loss = losses.count != self._losses_read
        self._losses_read = losses.count
        latest = history.output.latest
        # A bar repeats its validation loss at every step. A NaN equals nothing, but its text does.
        has_new_validation = repr(latest.validation_loss) != self._validation_loss
        self._validation_loss = repr(latest.validation_loss)
        return Figures(
            t=history.now,
            step_s=history.timeline.step_time(history.step_counters.best),
            loss=losses.position.loss if has_new_loss else None,
            memory_bytes=sum(history.gauges.own_bytes.values()) or None,
            gpu_percent=sum(utilizations) / len(utilizations) if utilizations else None,
            gpu_mhz=min((reading.clock_mhz for reading in readings if reading.clock_mhz), default=None),
            step=run_position(history).step,
            learning_rate=latest.learning_rate,
            gradient_norm=latest.gradient_norm,
            validation_loss=latest.validation_loss if has_new_validation else None,
            gpu_bytes=max((reading.used_bytes for reading in readings if reading.used_bytes), default=None),
        )
