"""Follows one progress bar, or one counter with a total. It may start over, and each pass is a lap."""

import math
from dataclasses import dataclass

from trainwatch.history.outlook.pace import Pace
from trainwatch.history.outlook.step_ratio import Mark
from trainwatch.parse.extents import Extent

# A bar that goes on for this many samples after an epoch has ended counts through the epochs.
ADVANCES_PAST_AN_EPOCH = 2
# Ranks are a few steps apart. In a bar of at least this length, that cannot be mistaken for most of a lap.
LONG_LAP = 20
STILL_AFTER_GAPS = 2  # A bar stands still once this many samples, or of its own units, have passed.


@dataclass(eq=False)
class Bar:
    extent: Extent
    pace: Pace
    order: int  # Bars are numbered as they appear.
    at: float  # It last advanced then, or appeared.
    began_at: float
    lap_began_at: float
    read_at: float
    is_plan: bool = False  # It is no printed bar, but a framework's own count of its loop.
    counter: str = ""  # This is the `Reading.counter` of its lines, if their step is the bar's count.
    epoch: float | None = None  # Its last line named this epoch.
    laps: int = 0
    made: float = 0.0  # It has advanced this far since it appeared, over all laps.
    has_loss: bool = False
    has_run_beside_steps: bool = False
    samples_beside_steps: int = 0  # These are of its current lap.
    is_in_a_loop: bool = False  # The job's source shows that it starts over.
    spans_epochs: bool = False
    first_mark: Mark | None = None  # A mark's count is `made`.
    last_mark: Mark | None = None
    most_steps_between_marks: float = 0.0
    least_lead: float = -math.inf  # `made` is at least this far ahead of the run's step.
    sampled_made: float | None = None
    lap_if_midway: int | None = None  # It was in the middle of this lap at the last sample.
    _advances_past_epoch: int | None = None

    @property
    def is_midway(self) -> bool:
        return 0 < self.extent.done < self.extent.total

    @property
    def is_full(self) -> bool:
        return self.extent.done >= self.extent.total

    def is_moving(self, now: float, lag_s: float) -> bool:
        return now - self.at <= STILL_AFTER_GAPS * max(lag_s, self.pace.unit_s or 0.0)

    def move(self, t: float, extent: Extent, epoch: float | None) -> None:
        """Takes in the bar's next line. Only some lines are read, so whole epochs may pass between two."""
        before, done, total = self.extent.done, extent.done, extent.total
        epochs = 0 if epoch is None or self.epoch is None else int(epoch) - int(self.epoch)
        self.read_at = t
        if self._is_of_a_rank_behind(t, done, epochs):
            return
        if done == before and extent.is_drawn:
            self.extent = extent  # A bar is redrawn when its heading changes, which may be before it starts over.
            return
        starts_over = done <= before / 2 and (before > 2 or self.is_full) and done < before
        if starts_over or (epochs > 0 and (done <= before or self.laps > 0)):
            laps = max(1, epochs)
            self.laps, self.lap_began_at = self.laps + laps, t
            self.made += laps * total - before + done
        elif done > before:
            self.made += done - before
            self._note_advance(t, epochs)
        else:
            return
        self.extent, self.epoch, self.at = extent, epoch, t

    def note_end_of_epoch(self) -> None:
        if self._advances_past_epoch is None and not self.is_full:
            self._advances_past_epoch = 0

    def _note_advance(self, t: float, epochs: int) -> None:
        if self._advances_past_epoch is not None:
            self._advances_past_epoch += t > self.at
            self.spans_epochs |= self._advances_past_epoch > ADVANCES_PAST_AN_EPOCH
        self.spans_epochs |= epochs == 1

    def _is_of_a_rank_behind(self, t: float, done: float, epochs: int) -> bool:
        total = self.extent.total
        jumps_back_to_the_end = self.laps > 0 and t == self.lap_began_at and done - self.extent.done > 0.9 * total
        return (epochs == -1 and done > self.extent.done) or (total >= LONG_LAP and jumps_back_to_the_end)
