"""Says once why a job has been slow from its start, if one change would win a quarter of its time.

It stays quiet for a warm-up, for work that the method needs, such as a simulator, and where a busy GPU hides the
host's time. An idle GPU takes its place. The setting is `bottleneck.after`.
"""

from collections.abc import Callable

from trainwatch.detectors.bottleneck import (
    busy_thread,
    debug_mode,
    input_pipeline,
    overhead,
    oversubscription,
    recompilation,
)
from trainwatch.detectors.bottleneck.explain import write_incident
from trainwatch.detectors.bottleneck.finding import Finding
from trainwatch.detectors.bottleneck.survey import WARM_UP_WINDOWS, Survey
from trainwatch.detectors.gpu_idle.rule import has_low_utilization
from trainwatch.detectors.inputs import Inputs
from trainwatch.detectors.protocol import NOT_YET, Detector, Firing, Signals
from trainwatch.history.history import History
from trainwatch.model import records
from trainwatch.model.kinds import IncidentType

# A run that ends early is judged if it has this many profiles. They take 12 s or more.
FEWEST_WINDOWS = 4

# A debugging switch and too many threads slow every phase, so their findings come before those of any one phase.
_SLOW_EVERYTHING: tuple[Callable[[Survey], Finding | None], ...] = (debug_mode.find, oversubscription.find)
_TAKE_A_SHARE: tuple[Callable[[Survey], Finding | None], ...] = (recompilation.find, input_pipeline.find, overhead.find)
# This is inferred from other threads, and so is asked only where the loop itself shows nothing.
_HIDDEN: tuple[Callable[[Survey], Finding | None], ...] = (busy_thread.find,)
# With one of these open, the profiles are not of the job's usual pace, or the user has been told the same already.
_TAKE_ITS_PLACE = (IncidentType("stall"), IncidentType("crash"), IncidentType("slowdown"), IncidentType("gpu_idle"))


def create(inputs: Inputs) -> list[Detector]:
    return [BottleneckDetector(inputs)]


def survey_of(history: History) -> Survey | None:
    """Returns the profiles after the warm-up, if there are enough of them."""
    windows = list(history.phase_profiles.windows)
    return Survey(history, windows[WARM_UP_WINDOWS:]) if len(windows) >= FEWEST_WINDOWS else None


def best_finding(survey: Survey) -> Finding | None:
    """Returns the one change that would win most, among those that are not muted."""
    mutes = survey.history.settings.mutes
    for checks in (_SLOW_EVERYTHING, _TAKE_A_SHARE, _HIDDEN):
        findings = [found for find in checks if (found := find(survey)) and not mutes("bottleneck", found.cause)]
        if findings:
            return max(findings, key=lambda finding: finding.share or 0.0)
    return None


class BottleneckDetector:
    observes = (records.Tick, records.Ended)

    def __init__(self, inputs: Inputs) -> None:
        self._history, self._incidents, self._schedule = inputs.history, inputs.incidents, inputs.phase_schedule
        earlier = inputs.history.started.earlier
        self._is_done = earlier is not None and earlier.was_advised
        self._due_since: float | None = None

    def observe(self, record: records.Record) -> Signals:
        history, has_ended = self._history, isinstance(record, records.Ended)
        if self._is_done or not (has_ended or self._schedule.is_over):
            return
        self._due_since = self._due_since or history.now
        survey = survey_of(history)
        is_explained = self._incidents.find(*_TAKE_ITS_PLACE)
        has_finished = isinstance(record, records.Ended) and record.status == 0
        if survey and survey.may_show_a_hang and not (is_explained or has_finished):
            return
        finding = survey and not is_explained and best_finding(survey)
        if finding and not has_ended and self._awaits_idle_gpu(finding, self._due_since):
            return
        self._is_done = True
        if survey and finding:
            incident = write_incident(survey, finding)
            yield Firing("bottleneck", finding.cause, lambda: incident, act_from=NOT_YET, job_is_over=has_ended)

    def _awaits_idle_gpu(self, finding: Finding, since: float) -> bool:
        """A GPU that waits for data gets an incident of its own, which needs a baseline and a profile first."""
        history, speed = self._history, self._history.settings.speed
        if finding.cause != "input_pipeline" or self._incidents.is_muted("gpu_idle", "input_pipeline"):
            return False
        return has_low_utilization(history, speed.hold_s) and history.now - since < speed.baseline_s + speed.hold_s
