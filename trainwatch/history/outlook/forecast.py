"""Says from what the job has shown where the run ends, and how long that will take."""

from collections.abc import Collection
from dataclasses import dataclass
from typing import NamedTuple

from trainwatch.history.outlook import scope
from trainwatch.history.outlook.bars import Bar
from trainwatch.history.outlook.epochs import Epochs
from trainwatch.history.outlook.pace import Pace
from trainwatch.history.outlook.step_ratio import Conversion, conversion_of
from trainwatch.model.snapshot import BarNow
from trainwatch.model.training_state import Plan

SAME_SAMPLE_WITHIN_S = 0.2  # stdout and stderr are read one after the other, so their order in a sample is not known.
# A bar is left behind once the job has made this many times more steps than it ever did between two of its lines.
LEFT_BEHIND_AFTER_GAPS = 3
# In an epoch that is shorter than this many lags, a pause cannot be told from the steps.
SHORT_EPOCH_LAGS = 3


class StepsNow(NamedTuple):
    """What the rest of the history knows of the training at one sample."""

    step: float | None  # It is None unless steps, and not epochs or printed losses, are counted.
    printed_by: str | None  # This names the printed counter that gives the step. It is None if the probe counts.
    stride: float  # The step may be this far behind.
    losses: int

    def is_printed_by(self, bar: Bar) -> bool:
        return bool(bar.counter and self.printed_by and self.printed_by.startswith(f"{bar.counter} "))


@dataclass
class Forecast:
    """Has the snapshot's fields of these names. `step` and `step_s` are set where the bar knows better."""

    step: float | None = None
    step_s: float | None = None
    total_steps: float | None = None
    epoch: float | None = None
    total_epochs: float | None = None
    is_epoch_from_zero: bool = False
    share_done: float | None = None
    remaining_s: float | None = None
    epoch_step: float | None = None
    epoch_steps: float | None = None
    epoch_remaining_s: float | None = None
    bar: BarNow | None = None


class _Rounds(NamedTuple):
    """What counts the laps of a bar: the printed epochs, or an outer bar."""

    completed: float
    total: float | None
    changed_at: float
    pace: Pace


class Shown(NamedTuple):
    """What the job has shown so far."""

    bars: Collection[Bar]
    epochs: Epochs
    plan: Plan | None
    eta: tuple[float, float] | None  # At this time it printed this estimate.


class Forecaster:
    def __init__(self, shown: Shown, lag_s: float) -> None:
        self._bars, self._epochs, self._plan, self._eta = shown
        self._lag_s = lag_s

    def forecast(self, now: float, steps: StepsNow, step_s: float | None) -> Forecast:
        forecast = Forecast(epoch=self._epochs.number, total_epochs=self._epochs.total)
        bars = [bar for bar in self._bars if not self._is_left_behind(bar, steps)]
        if bar := scope.training_bar(bars, self._epochs):
            self._by_bar(forecast, bar, now, steps)
        if forecast.remaining_s is None and forecast.total_steps and step_s:
            forecast.remaining_s = (forecast.total_steps - (forecast.step or steps.step or 0.0)) * step_s
        if forecast.remaining_s is None:
            self._by_epochs(forecast, now)
        if forecast.remaining_s is None:
            self._by_printed_eta(forecast, bar, now)
        forecast.is_epoch_from_zero = self._epochs.counts_from_zero(forecast.epoch)
        outer = bar and scope.outer_bar(bar, bars, self._epochs)
        others = [each for each in bars if each is not bar and each is not outer and not each.is_plan]
        shown = [each for each in others if each.is_midway and each.is_moving(now, self._lag_s)]
        if bar:
            # A framework's own bar only repeats its plan.
            repeats = [each for each in shown if each.has_run_beside_steps or each.has_loss or each.epoch is not None]
            shown = [each for each in shown if each.at > bar.at and not (bar.is_plan and each in repeats)]
        if shown:
            forecast.bar = self._bar_now(max(shown, key=lambda each: each.at), now)
        return forecast

    def _is_left_behind(self, bar: Bar, steps: StepsNow) -> bool:
        if not (bar.last_mark and bar.most_steps_between_marks and steps.step) or bar.made != bar.sampled_made:
            return False
        return steps.step - bar.last_mark.latest_step > LEFT_BEHIND_AFTER_GAPS * bar.most_steps_between_marks

    def _by_bar(self, forecast: Forecast, bar: Bar, now: float, steps: StepsNow) -> None:
        extent, bars = bar.extent, self._bars
        if bar.is_plan and self._plan:
            forecast.epoch, forecast.total_epochs = self._plan.epoch, self._plan.epochs
        match scope.scope_of(bar, bars, self._epochs):
            case scope.Scope.RUN if scope.counts_epochs(bar, self._epochs):
                forecast.epoch, forecast.total_epochs = min(extent.done + 1, extent.total), extent.total
                forecast.share_done, forecast.remaining_s = extent.done / extent.total, self._time_of_lap(bar, now)
            case scope.Scope.RUN:
                forecast.remaining_s = self._time_of_lap(bar, now, with_pauses=True)
                self._count_in_steps(forecast, bar, extent.done, 1, steps)
                if forecast.total_steps is None and not extent.is_percent:
                    forecast.bar = BarNow(extent.name, extent.done, extent.total)
            case scope.Scope.EPOCH:
                self._by_laps(forecast, bar, now, steps)
            case scope.Scope.UNKNOWN:
                forecast.bar = self._bar_now(bar, now)

    def _by_laps(self, forecast: Forecast, bar: Bar, now: float, steps: StepsNow) -> None:
        extent = bar.extent
        forecast.epoch_step, forecast.epoch_steps = extent.done, extent.total
        forecast.epoch_remaining_s = self._time_of_lap(bar, now)
        rounds = self._rounds_of(bar, forecast)
        if rounds is None or rounds.total is None:
            return
        # The bar may still show the end of the lap that has just been counted.
        is_next_lap = bar.lap_began_at >= rounds.changed_at - SAME_SAMPLE_WITHIN_S
        is_current = is_next_lap or bar.at > rounds.changed_at + SAME_SAMPLE_WITHIN_S
        total = rounds.total * extent.total
        done = min(total, rounds.completed * extent.total + (extent.done if is_current else 0.0))
        self._count_in_steps(forecast, bar, done, rounds.total, steps)
        lap_s = rounds.pace.unit_s
        if lap_s is not None and lap_s < SHORT_EPOCH_LAGS * self._lag_s:
            forecast.remaining_s = rounds.pace.time_for(rounds.total - rounds.completed, now, with_pauses=True)
        else:
            forecast.remaining_s = bar.pace.time_for(total - done, now, with_pauses=True)
        if forecast.remaining_s is None and forecast.epoch_remaining_s and bar.is_midway:
            forecast.remaining_s = forecast.epoch_remaining_s * (total - done) / (extent.total - extent.done)

    def _rounds_of(self, bar: Bar, forecast: Forecast) -> _Rounds | None:
        epochs, outer = self._epochs, scope.outer_bar(bar, self._bars, self._epochs)
        if outer and (outer.made or scope.counts_epochs(outer, epochs) or bar.is_in_a_loop) and not epochs.total:
            extent = outer.extent
            forecast.epoch, forecast.total_epochs = min(extent.done + 1, extent.total), extent.total
            return _Rounds(extent.done, extent.total, outer.at, outer.pace)
        if epochs.completed is None or epochs.is_fractional:
            return None
        return _Rounds(epochs.completed, epochs.total, epochs.changed_at, epochs.pace)

    def _count_in_steps(self, forecast: Forecast, bar: Bar, done: float, laps: float, steps: StepsNow) -> None:
        """Sets the total if the bar's units can be turned into steps. `done` is counted over all laps."""
        lap = bar.extent.total
        forecast.share_done = done / (laps * lap)
        if not bar.extent.is_exact:
            return
        is_only_count = steps.printed_by is not None and steps.step is None
        if is_only_count or steps.is_printed_by(bar):
            forecast.step, forecast.step_s, forecast.total_steps = done, bar.pace.unit_s, laps * lap
        elif conversion := self._conversion(bar, done):
            step = (steps.step or 0.0) + conversion.resumed_steps
            if steps.printed_by is not None:
                step = max(step, done * conversion.steps_in_lap // lap)
            total = laps * conversion.steps_in_lap
            # A counter that begins at 0 may take one step more than its total says.
            if step <= total + laps:
                forecast.step, forecast.total_steps = step, max(step, total)
        if forecast.step is not None and forecast.total_steps:
            forecast.share_done = forecast.step / forecast.total_steps

    @staticmethod
    def _conversion(bar: Bar, done: float) -> Conversion | None:
        if bar.first_mark is None or bar.last_mark is None:
            return None
        origin = done - bar.made
        conversion = conversion_of(bar.first_mark, bar.last_mark, bar.extent.total, origin)
        if conversion and conversion.resumed_steps and conversion.steps_in_lap == bar.extent.total:
            # Each line is read a few steps late. The one that was read soonest tells best where the job resumed.
            return conversion._replace(resumed_steps=origin + bar.least_lead)
        return conversion

    def _by_epochs(self, forecast: Forecast, now: float) -> None:
        completed, total = self._epochs.completed, self._epochs.total
        if completed is not None and total and completed <= total and forecast.share_done is None:
            forecast.share_done = completed / total
            forecast.remaining_s = self._epochs.pace.time_for(total - completed, now, with_pauses=True)

    def _by_printed_eta(self, forecast: Forecast, bar: Bar | None, now: float) -> None:
        """Some loggers print the time left of the epoch. It is the run's if there are no epochs, or if it is longer."""
        if self._eta is None:
            return
        printed_at, eta_s = self._eta
        unit_s = bar.pace.unit_s if bar else None
        is_of_run = eta_s > 2 * unit_s * bar.extent.total if bar and unit_s else not bar and self._epochs.number is None
        if is_of_run and now - printed_at < eta_s:
            forecast.remaining_s = eta_s - (now - printed_at)

    def _bar_now(self, bar: Bar, now: float) -> BarNow:
        extent, left_s = bar.extent, self._time_of_lap(bar, now)
        return BarNow(extent.name, extent.done, extent.total, left_s and round(left_s, 1), extent.is_percent)

    @staticmethod
    def _time_of_lap(bar: Bar, now: float, with_pauses: bool = False) -> float | None:
        extent = bar.extent
        left_s = bar.pace.time_for(extent.total - extent.done, now, with_pauses)
        if left_s is None and extent.left_s is not None:
            return max(0.0, extent.left_s - (now - bar.read_at))
        return left_s
