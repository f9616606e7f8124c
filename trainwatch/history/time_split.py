"""Splits a run's time into phases that add up.

The clock gives the start-up, and profiles give the first minutes of training. Later, a rare pause between steps goes
where the stack dumps in it say. The rest of the time is shared out as the profiles of ordinary steps were.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from msgspec.structs import replace

from trainwatch.history.bounded import BoundedDict
from trainwatch.history.phase_profiles import PhaseProfiles, Window
from trainwatch.model.phases import RUN_PHASES, FunctionTime, PhaseTime, RunPhase, Slice
from trainwatch.model.stacks import Frame
from trainwatch.parse.phase_profile import slice_of
from trainwatch.parse.phases import Callers
from trainwatch.parse.user_code import where

PLACES_KEPT = 128  # This bounds the memory for a job that pauses in ever new places.
FUNCTIONS_LISTED = 16
SMALLEST_FUNCTION_SHARE = 0.005
WARM_UP_SHARE = 1 / 4  # This first part of the profiles does not stand for later time.
# Pauses that the profiles have seen this often are part of the ordinary steps. Only some of them get a stack dump.
RECURRING_FROM = 3

_Line = tuple[RunPhase, str, int]


class _Pause(NamedTuple):
    phase: RunPhase
    began_at: float
    ended_at: float


class TimeSplit:
    def __init__(self, profiles: PhaseProfiles) -> None:
        self._profiles = profiles
        self._start_up: BoundedDict[_Line, Slice] = BoundedDict(PLACES_KEPT)  # In these two, a share is in seconds.
        self._pauses: BoundedDict[_Line, Slice] = BoundedDict(PLACES_KEPT)  # These came after the last profile.
        self._early_pauses: list[_Pause] = []  # These are the first ones, which the profiles may have seen too.
        self._paused_in: Slice | None = None
        self._paused_since = self._counted_until = 0.0
        self.first_step_at: float | None = None
        self.start_ups_s = 0.0  # A sweep or a restart has one start-up for each of its trainings.
        self._starting_since: float | None = 0.0

    def note_tick(self, t: float, is_training: bool) -> None:
        if is_training and self._starting_since is not None:
            self.start_ups_s += t - self._starting_since
            self.first_step_at, self._starting_since = self.first_step_at or t, None
        elif not is_training and self._starting_since is None:
            self._starting_since = self._counted_until = t

    def saw_start_up(self, t: float, frames: Sequence[Frame]) -> None:
        _add(self._start_up, replace(slice_of(frames, Callers()), phase="start_up"), t - self._counted_until)
        self._counted_until = t

    def saw_pause(self, t: float, since: float, frames: Sequence[Frame]) -> None:
        """Takes in where the trainer is, when its next step has been overdue since that time."""
        self._paused_in = slice_of(frames, Callers())
        self._paused_since = since
        self._counted_until = max(self._counted_until, since)
        self._extend_pause(t)

    def end_pause(self, t: float) -> None:
        self._extend_pause(t)
        if self._paused_in and len(self._early_pauses) < PLACES_KEPT:
            self._early_pauses.append(_Pause(self._paused_in.phase, self._paused_since, t))
        self._paused_in = None

    def note_profile(self, t: float) -> None:
        """Keeps the pauses so far from being counted twice, since the profiles have seen them too."""
        self._extend_pause(t)
        self._pauses.clear()

    def phases(self, total_s: float, start_up_s: float) -> list[PhaseTime]:
        """Returns the phases that took any time, or none if the training has not been profiled."""
        training = self._training_slices(total_s - start_up_s)
        if not training:
            return []
        by_phase = _by_phase([*training, *self._start_up.values()])
        seconds = {phase: sum(part.share for part in parts) for phase, parts in by_phase.items()}
        seconds["start_up"] = start_up_s
        phases = []
        for phase in RUN_PHASES:
            if seconds.get(phase):
                place = heaviest_place(by_phase[phase])
                share = round(seconds[phase] / total_s, 4)
                phases.append(PhaseTime(phase, round(seconds[phase], 2), share, *_described(place)))
        return phases

    def functions(self, training_s: float) -> list[FunctionTime]:
        """Returns the user's functions that take the most time, with one entry for each phase of each."""
        by_function = defaultdict(list)
        for part in self._training_slices(training_s):
            if part.place:
                by_function[part.place.file, part.place.name, part.phase].append(part)
        functions = [
            FunctionTime(file, name, place.line, phase, round(sum(part.share for part in parts) / training_s, 4))
            for (file, name, phase), parts in by_function.items()
            if (place := heaviest_place(parts))
        ]
        functions.sort(key=lambda function: -function.share)
        return [function for function in functions[:FUNCTIONS_LISTED] if function.share >= SMALLEST_FUNCTION_SHARE]

    def _extend_pause(self, t: float) -> None:
        if self._paused_in is None or t <= self._counted_until:
            return
        _add(self._pauses, self._paused_in, t - self._counted_until)
        self._counted_until = t

    def _training_slices(self, training_s: float) -> list[Slice]:
        """Returns slices whose shares are seconds, and add up to `training_s`."""
        windows = list(self._profiles.windows)
        if training_s <= 0 or not windows:
            return []
        profiled_s = min(training_s, sum(window.seconds for window in windows))
        seen = [pause for pause in self._early_pauses if pause.began_at < windows[-1].ended_at]
        counts = Counter(pause.phase for pause in seen)
        later_pauses = [part for part in self._pauses.values() if counts[part.phase] < RECURRING_FROM]
        paused_s = min(training_s - profiled_s, sum(part.share for part in later_pauses))
        ordinary = _ordinary(windows, [pause for pause in seen if counts[pause.phase] < RECURRING_FROM])
        return [
            *_scaled(_in_seconds(windows), profiled_s),
            *_scaled(later_pauses, paused_s),
            *_scaled(_in_seconds(ordinary), training_s - profiled_s - paused_s),
        ]


def _ordinary(windows: list[Window], rare_pauses: list[_Pause]) -> list[Window]:
    """Returns the profiles that are past the warm-up and have none of these pauses, as far as there are any."""
    warm_at = windows[0].began_at + WARM_UP_SHARE * (windows[-1].ended_at - windows[0].began_at)
    warm = [window for window in windows if window.began_at >= warm_at] or windows[-1:]
    return [
        window
        for window in warm
        if not any(pause.began_at < window.ended_at and window.began_at < pause.ended_at for pause in rare_pauses)
    ] or warm


def _in_seconds(windows: list[Window]) -> list[Slice]:
    return [replace(part, share=part.share * window.seconds) for window in windows for part in window.trainer.slices]


def heaviest_place(slices: Iterable[Slice]) -> Frame | None:
    """Returns the line that has the most time in these slices."""
    shares: dict[tuple[str, int], float] = defaultdict(float)
    places = {}
    for part in slices:
        if part.place:
            shares[part.place.file, part.place.line] += part.share
            places[part.place.file, part.place.line] = part.place
    return places[max(shares, key=shares.__getitem__)] if shares else None


def _add(table: BoundedDict[_Line, Slice], part: Slice, seconds: float) -> None:
    # The variables of a dumped frame are of no use here, and would only take memory.
    place = part.place and replace(part.place, numbers={}, texts={}, objects={})
    key = (part.phase, place.file, place.line) if place else (part.phase, "", 0)
    table[key] = replace(part, place=place, share=seconds + (table[key].share if key in table else 0.0))


def _by_phase(slices: Iterable[Slice]) -> dict[RunPhase, list[Slice]]:
    by_phase = defaultdict(list)
    for part in slices:
        by_phase[part.phase].append(part)
    return by_phase


def _scaled(slices: Sequence[Slice], total: float) -> list[Slice]:
    before = sum(part.share for part in slices)
    return [replace(part, share=part.share * total / before) for part in slices] if before and total else []


def _described(place: Frame | None) -> tuple[str, str]:
    return (where(place), place.text) if place else ("", "")
