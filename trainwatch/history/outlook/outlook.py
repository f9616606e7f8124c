"""Takes in the job's bars, epochs and plans, and compares them with its steps at each sample."""

import itertools
from collections import deque
from collections.abc import Sequence

from trainwatch.history.bounded import BoundedDict
from trainwatch.history.outlook import scope
from trainwatch.history.outlook.bars import Bar
from trainwatch.history.outlook.epochs import Epochs
from trainwatch.history.outlook.forecast import Forecast, Forecaster, Shown, StepsNow
from trainwatch.history.outlook.pace import Pace
from trainwatch.history.outlook.step_ratio import Mark
from trainwatch.model.stacks import Frame
from trainwatch.model.training_state import Plan
from trainwatch.parse.extents import Extent, eta_in, extent_in
from trainwatch.parse.metrics import Reading

BARS_KEPT = 16  # A job shows a few at a time, but each new length is a new bar.
# The bar of an evaluation shares one sample with the steps that follow it.
SAMPLES_BESIDE_STEPS = 2


class Outlook:
    def __init__(self, lag_s: float) -> None:
        """A line is read up to `lag_s` after it was printed, which is a little more than one sample."""
        self._lag_s = lag_s
        self._order = itertools.count()
        self._sampled = StepsNow(None, "", 0, 0)
        self._earlier_steps: deque[float] = deque([0.0], maxlen=2)  # The steps before their last two changes.
        self._samples_since_restart: int | None = None
        self._forget()

    def restart(self) -> None:
        """Notes that the trainers are gone. All is kept until others train, since it may be the end of the run."""
        if self._samples_since_restart is None:
            self._samples_since_restart = 0

    def _forget(self) -> None:
        self._samples_since_restart = None
        self._bars: BoundedDict[tuple[object, ...], Bar] = BoundedDict(BARS_KEPT)
        self._epochs = Epochs(lag_s=self._lag_s)
        self._sampled_epochs: float | None = None
        self._plan: Plan | None = None
        self._rank: int | None = None
        self._eta: tuple[float, float] | None = None  # The job printed this estimate at this time.

    def read(self, t: float, source: str, reading: Reading | None, line: str) -> None:
        extent = extent_in(line, reading)
        # The last lines of the old trainers come in the sample that shows them gone.
        if self._samples_since_restart and (extent or (reading and reading.training)):
            self._forget()
        if reading and reading.rank is not None:
            if self._rank is not None and reading.rank > self._rank:
                return  # The ranks keep in step, so the first stands for all.
            self._rank = reading.rank if reading.total else self._rank
        changes = self._epochs.changes
        epoch = self._epochs.read(t, reading, line) if reading else None
        if self._epochs.changes != changes:
            for bar in self._bars.values():
                bar.note_end_of_epoch()
        if extent:
            self._read_bar(t, source, extent, epoch, reading)
        if reading and reading.loss is not None and ("eta" in line or "ETA" in line) and (eta_s := eta_in(line)):
            self._eta = (t, eta_s)

    def read_plan(self, t: float, source: str, plan: Plan) -> None:
        """Follows one process, since its ranks have the same plan. Another takes over once that one has stopped."""
        if self._samples_since_restart:
            self._forget()
        key = (source, "plan")
        others = [bar for other_key, bar in self._bars.items() if bar.is_plan and other_key != key]
        if any(not bar.is_full and bar.is_moving(t, self._lag_s) for bar in others):
            return
        extent = Extent(min(plan.done, plan.total), plan.total, plan.unit, is_exact=plan.unit != "timestep")
        bar = self._bars.get(key)
        if bar is None or extent.done < bar.extent.done or extent.total != bar.extent.total:
            bar = self._bars[key] = self._new_bar(t, extent)
            bar.is_plan = True
        bar.move(t, extent, None)
        self._bars.move_to_end(key)
        self._plan = plan

    def saw_stack(self, frames: Sequence[Frame]) -> None:
        """Takes the stack of a healthy step."""
        bars = self._bars.values()
        if bar := max((bar for bar in bars if bar.extent.is_drawn), key=lambda bar: bar.at, default=None):
            bar.is_in_a_loop |= scope.is_inside_a_loop(frames, scope.outer_bar(bar, bars, self._epochs) is not None)

    def sample(self, steps: StepsNow, excused_until: float) -> None:
        """Compares each bar that has moved with the steps that were made in the same time."""
        before, self._sampled = self._sampled, steps
        if self._samples_since_restart and steps.step != before.step:
            self._forget()
        elif self._samples_since_restart is not None:
            self._samples_since_restart += 1
        if steps.step != before.step:
            self._earlier_steps.append(before.step or 0.0)
        # A redrawn line is read only once the next has begun, or once the job has been silent for a sample.
        older, newer = self._earlier_steps[0], self._earlier_steps[-1]
        is_at_full_speed = steps.step != before.step and (steps.step or 0.0) - newer >= (newer - older) / 2
        earliest_step = newer if is_at_full_speed else older
        has_trained = steps.step != before.step if steps.printed_by is None else steps.losses != before.losses
        is_training_known = any(bar.has_run_beside_steps for bar in self._bars.values())
        for bar in self._bars.values():
            if bar.made == bar.sampled_made:
                continue
            # The first line of a bar comes before its first step, which may compile for minutes.
            if bar.made or bar.extent.done:
                bar.pace.add(bar.at, bar.made, excused_until)
            is_same_lap = bar.is_midway and bar.lap_if_midway == bar.laps
            bar.samples_beside_steps = bar.samples_beside_steps + has_trained if is_same_lap else 0
            is_beside_steps = bar.samples_beside_steps >= SAMPLES_BESIDE_STEPS
            is_the_step = bar.laps > 0 and steps.is_printed_by(bar) and not is_training_known
            keeps_to_probe = steps.printed_by is None and bar.extent.done > 2 and bar.extent.done == steps.step
            bar.has_run_beside_steps |= is_beside_steps or is_the_step or keeps_to_probe
            bar.sampled_made, bar.lap_if_midway = bar.made, bar.laps if bar.is_midway else None
            self._mark(bar, earliest_step, (steps.step or 0.0) + steps.stride)
        completed = self._epochs.completed
        if completed is not None and completed != self._sampled_epochs:
            self._sampled_epochs = completed
            self._epochs.pace.add(self._epochs.changed_at, completed, excused_until)

    def forecast(self, now: float, steps: StepsNow, step_s: float | None) -> Forecast:
        """`step_s` is the time of one of those steps. It stands in until the bar itself has been timed."""
        shown = Shown(self._bars.values(), self._epochs, self._plan, self._eta)
        forecast = Forecaster(shown, self._lag_s).forecast(now, steps, step_s)
        if self._samples_since_restart is not None:
            forecast.remaining_s = forecast.epoch_remaining_s = forecast.bar = None
        return forecast

    def _read_bar(self, t: float, source: str, extent: Extent, epoch: float | None, reading: Reading | None) -> None:
        key = (source, extent.total, extent.is_chore, extent.names_epochs)
        bare_key = (source, extent.total, False, False)
        if key != bare_key and (bare := self._bars.get(bare_key)) and not (bare.made or bare.extent.done):
            del self._bars[bare_key]  # It is this bar, which was drawn before it had its description.
        bar = self._bars.get(key)
        if bar is None:
            bar = self._bars[key] = self._new_bar(t, extent)
            bar.epoch = epoch
        self._bars.move_to_end(key)
        bar.move(t, extent, epoch)
        if reading:
            bar.has_loss |= reading.loss is not None
            bar.counter = reading.counter if reading.step == extent.done else ""

    def _new_bar(self, t: float, extent: Extent) -> Bar:
        return Bar(extent, Pace(self._lag_s), next(self._order), at=t, began_at=t, lap_began_at=t, read_at=t)

    @staticmethod
    def _mark(bar: Bar, earliest_step: float, latest_step: float) -> None:
        if bar.last_mark:
            bar.most_steps_between_marks = max(bar.most_steps_between_marks, latest_step - bar.last_mark.earliest_step)
        bar.last_mark = Mark(bar.made, min(earliest_step, latest_step), latest_step)
        bar.least_lead = max(bar.least_lead, bar.made - latest_step)
        # A bar may wait at its first value while the job skips the batches of the run that it resumes.
        if bar.first_mark is None or not bar.first_mark.latest_step:
            bar.first_mark = bar.last_mark
