"""Reads the figures for the timeline from the rest of the history."""

from typing import TYPE_CHECKING

from trainwatch.history.run_position import run_position
from trainwatch.history.timeline import Figures, is_new

if TYPE_CHECKING:
    from trainwatch.history.history import History


class FigureReader:
    def __init__(self, history: "History") -> None:
        self._history = history
        self._losses_read = 0
        self._validation_loss: float | None = None

    def read(self) -> Figures:
        """Returns the figures of this sample. A loss, of training or of validation, is among them only if it is new."""
        history = self._history
        readings = [gpu.last for gpu in history.gpus.ours]
        utilizations = [reading.busy_percent for reading in readings if reading.busy_percent is not None]
        training = training_figures(history)
        has_new_loss = history.output.losses.count != self._losses_read
        self._losses_read = history.output.losses.count
        has_new_validation = is_new(training.validation_loss, self._validation_loss)
        self._validation_loss = training.validation_loss
        return training._replace(
            loss=training.loss if has_new_loss else None,
            validation_loss=training.validation_loss if has_new_validation else None,
            step_s=history.timeline.step_time(history.step_counters.best),
            memory_bytes=sum(history.gauges.own_bytes.values()) or None,
            gpu_percent=sum(utilizations) / len(utilizations) if utilizations else None,
            gpu_mhz=min((reading.clock_mhz for reading in readings if reading.clock_mhz), default=None),
            gpu_bytes=max((reading.used_bytes for reading in readings if reading.used_bytes), default=None),
        )


def training_figures(history: "History") -> Figures:
    """Returns the latest values that the job has shown, however old they are."""
    latest = history.output.latest
    return Figures(
        t=history.now,
        step=run_position(history).step,
        loss=history.output.losses.position.loss,
        learning_rate=latest.learning_rate,
        gradient_norm=latest.gradient_norm,
        validation_loss=latest.validation_loss,
    )
