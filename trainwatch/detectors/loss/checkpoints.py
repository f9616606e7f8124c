"""Says in a `loss.non_finite` incident which checkpoints came before the first bad value, and which came after.

It goes only by the times at which their files were written, and keeps the incident current while that is open.
"""

import math
from typing import NamedTuple

from trainwatch.detectors.inputs import Inputs
from trainwatch.detectors.protocol import Changed, Signals, TrackedIncident
from trainwatch.ecosystem.checkpoints import may_hold_earlier_weights
from trainwatch.history.bounded import BoundedDict
from trainwatch.history.losses import Episode
from trainwatch.model import records, words
from trainwatch.model.effects import FindCheckpoints, Say
from trainwatch.model.incident import Incident
from trainwatch.model.kinds import IncidentType

SEARCH_EVERY_SAMPLES = 30  # This is a minute by default. Each search may list thousands of entries on a file server.
FILE_CLOCK_LAG_S = 0.01  # The kernel stamps a file with the time of its last tick, of which there are 100 a second.
LISTED_AT_MOST = 3
LATE_OUTPUTS_KEPT = 256  # This bounds the memory.


class _Times(NamedTuple):
    good_until: float | None
    bad_from: float
    are_weights_bad: bool | None


class _Lines(NamedTuple):
    """What is added to those lists of an incident."""

    evidence: list[str]
    advice: list[str]
    unseen: list[str]


class CheckpointKeeper:
    """Is told by the loss's detector when the values went bad, and must get each record after that one."""

    observes = (records.Output, records.Tick, records.Checkpoints, records.Ended)

    def __init__(self, inputs: Inputs) -> None:
        self._history, self._incidents = inputs.history, inputs.incidents
        # By the time at which late output was read, the time after which it was written, if that is known.
        self._late_outputs: BoundedDict[float, float | None] = BoundedDict(LATE_OUTPUTS_KEPT)
        self._last_late_at: BoundedDict[str, float] = BoundedDict(LATE_OUTPUTS_KEPT)
        self._times: _Times | None = None
        self._tracked: TrackedIncident | None = None
        self._asked_at = -math.inf
        self._answer: records.Checkpoints | None = None
        self._lost: str | None = None  # This was the last good one, until the job overwrote or deleted it.
        self._lines = _Lines([], [], [])

    def compare_with(self, good_until: float | None, bad_from: float, are_weights_bad: bool | None) -> None:
        """Sets the unix times up to which the weights were surely finite, and from which something surely was not.

        `good_until` is None if no finite value was seen, and `are_weights_bad` is None if the weights were not seen.
        Call it as the incident is written, or at any time while that is open.
        """
        self._times = _Times(good_until, bad_from, are_weights_bad)

    def times_of(self, episode: Episode) -> tuple[float | None, float]:
        """Returns `good_until` and `bad_from` for values that the job has printed or logged."""
        history = self._history
        to_unix_s = history.unix_time - history.now
        written_at = self._late_outputs.get(episode.before.t, episode.before.t) if episode.before else None
        if written_at is None:
            return None, episode.first.t + to_unix_s
        # A loss is printed after its step's update, and so vouches only for the weights of the step before.
        lag_s = history.sample_lag_s + (history.step_s or 0.0)
        return written_at - lag_s + to_unix_s, episode.first.t + to_unix_s

    def observe(self, record: records.Record) -> Signals:
        if self._history.started.mode == "scan":
            return
        if isinstance(record, records.Output):
            self._note_output(record)
        tracked = self._incidents.find(IncidentType("loss", "non_finite"))
        if tracked is None:
            self._times = None  # They were those of an incident that is over.
        if tracked is None or self._times is None:
            return
        if tracked is not self._tracked:
            self._tracked, self._asked_at, self._answer, self._lost = tracked, -math.inf, None, None
        elif isinstance(record, records.Checkpoints):
            self._lost = _lost_checkpoint(tracked.incident, self._answer, record) or self._lost
            self._answer = record
        if self._answer and not isinstance(record, records.Output):
            yield from self._keep_current(tracked, self._answer, self._times)
        is_last = isinstance(record, records.Ended)
        if is_last or self._is_search_due():
            self._asked_at = self._history.now
            yield self._request(self._times, is_last)

    def _is_search_due(self) -> bool:
        """It is due sooner after the job has written. Others may delete its checkpoints at any time."""
        history, interval_s = self._history, self._history.settings.sample_interval_s
        since_s, unix_time = history.now - self._asked_at, history.unix_time
        is_due_anyway = since_s >= SEARCH_EVERY_SAMPLES * interval_s
        return is_due_anyway or history.last_checkpoint.is_search_due(
            unix_time - since_s, unix_time, history.now, interval_s
        )

    def _note_output(self, output: records.Output) -> None:
        if output.old:
            self._late_outputs[output.t] = None
        elif output.is_block or (output.scalars and not output.is_from_probe):
            self._late_outputs[output.t] = self._last_late_at.get(output.source)
            self._last_late_at[output.source] = output.t

    def _request(self, times: _Times, is_last: bool) -> FindCheckpoints:
        started = self._history.started
        named = self._history.output.named_paths.beside(started.command)
        return FindCheckpoints(started.unix_time, times.good_until, started.cwd, named, is_last)

    def _keep_current(self, tracked: TrackedIncident, answer: records.Checkpoints, times: _Times) -> Signals:
        """Compares with the incident itself, since a revision writes that anew."""
        incident = tracked.incident
        good, suspect, corrupted = _sort(answer, times)
        last_good = good[-1] if good else None
        earlier_lines, self._lines = self._lines, self._write(answer, times, last_good, suspect, corrupted)
        fields: dict[str, object] = {
            "last_good_checkpoint": last_good,
            "suspect_checkpoints": suspect,
            "corrupted_checkpoints": corrupted,
        }
        for name, earlier, lines in zip(_Lines._fields, earlier_lines, self._lines, strict=True):
            fields[name] = [*(line for line in getattr(incident, name) if line not in earlier), *lines]
        if any(getattr(incident, name) != value for name, value in fields.items()):
            yield Changed(tracked, fields)
        # The incident was printed before the search. Each further bad checkpoint is not worth a line of its own.
        if self._lines.evidence and _gist(incident) != _gist(tracked.incident):
            text = " ".join(self._lines.evidence)
            yield Say(text[0].lower() + text[1:])

    def _write(
        self, answer: records.Checkpoints, times: _Times, good: str | None, suspect: list[str], corrupted: list[str]
    ) -> _Lines:
        lines = _Lines([], [], [])
        if good:
            lines.evidence.append(f"The last checkpoint from before the first bad value is {self._short(good)}.")
            lines.advice.append(f"Resume from {self._short(good)}. Copy it first if the job overwrites or deletes any.")
        elif answer.found and times.are_weights_bad is not False:
            lines.evidence.append("No checkpoint was found that is surely from before the first bad value.")
        if self._lost:
            lines.evidence.append(f"A good one, {self._short(self._lost)}, has since been overwritten or deleted.")
        if corrupted:
            lines.evidence.append(f"Corrupted, as written when the weights were not finite: {self._listed(corrupted)}.")
        if suspect:
            lines.evidence.append(f"May be corrupted, as written around or after that time: {self._listed(suspect)}.")
        if answer.may_be_of_other_jobs:
            lines.unseen.append("which job wrote each checkpoint: they lie in several folders")
        if answer.is_partial:
            lines.unseen.append("all checkpoints: the job's folders hold too many files")
        return lines

    def _short(self, path: str) -> str:
        return path.removeprefix(self._history.started.cwd + "/") if self._history.started.cwd else path

    def _listed(self, paths: list[str]) -> str:
        return words.listed([self._short(path) for path in paths], LISTED_AT_MOST)


def _sort(answer: records.Checkpoints, times: _Times) -> tuple[list[str], list[str], list[str]]:
    """Returns the paths of the good, the suspect and the corrupted checkpoints."""
    good_until = -math.inf if times.good_until is None else times.good_until - FILE_CLOCK_LAG_S
    good = [each.path for each in answer.found if each.written_at <= good_until]
    if times.are_weights_bad is False:
        return good, [], []
    later = [each for each in answer.found if each.written_at > good_until]
    is_provable = times.are_weights_bad and not answer.may_be_of_other_jobs
    corrupted = [
        each.path
        for each in later
        if is_provable and each.first_written_at >= times.bad_from and not may_hold_earlier_weights(each.path)
    ]
    return good, [each.path for each in later if each.path not in corrupted], corrupted


def _lost_checkpoint(incident: Incident, before: records.Checkpoints | None, now: records.Checkpoints) -> str | None:
    """Returns the checkpoint that the incident names as good, if it is no longer as the search before had found it."""
    path = incident.last_good_checkpoint
    then, since = ([each for each in answer.found if each.path == path] if answer else [] for answer in (before, now))
    return path if then != since and (since or not now.is_partial) else None


def _gist(incident: Incident) -> tuple[str | None, bool, bool]:
    return incident.last_good_checkpoint, bool(incident.suspect_checkpoints), bool(incident.corrupted_checkpoints)
