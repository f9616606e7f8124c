"""Chooses the charts of a run or of an incident, and draws their lines."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from itertools import groupby
from typing import NamedTuple

from msgspec.structs import replace

from trainwatch.model import words
from trainwatch.model.incident import Incident, Moment, Timeline
from trainwatch.model.kinds import ADVICE_KINDS
from trainwatch.model.snapshot import Snapshot
from trainwatch.report import glance
from trainwatch.report.charts.axes import STEPS_COVER_SHARE, Axis, Steps, step_axis, time_axis
from trainwatch.report.charts.scales import Scale, Style, Tick, scale_for

# More points would make the page larger without showing more at the width of a chart.
MOMENTS_DRAWN = 400
# A second figure zooms in on this many of the last moments, if the run is ZOOM_RATIO times as long as they are.
RECENT_MOMENTS = 120
ZOOM_RATIO = 6
DOTS_UP_TO = 16  # A line through so few values would hide that they are few.
# Dates are stored in whole seconds, so an incident may have opened this much later than its date says.
DATE_ERROR_S = 1
# Only a damaged file has numbers beyond these, and they would overflow the arithmetic.
MAX_TIME_S = 1e10
MAX_STEP = 1e15
MIN_VALUE, MAX_VALUE = 1e-300, 1e300

_SECONDS = {" ms": 1e-3, " s": 1.0}
_MEMORY = Style(min_span=0.1, units={" MB": 1e6, " GB": 1e9}, may_be_log=False)


class _Series(NamedTuple):
    title: str
    show: Callable[[float], str] = "{:.4g}".format
    style: Style = Style()
    is_by_step: bool = False  # The others go on while the job makes no step, and so are drawn over time.
    shows_peak: bool = False  # Its last value may be from after the job has freed its memory.


# The keys are fields of `Moment`.
_SERIES = {
    "loss": _Series("Loss", is_by_step=True),
    "validation_loss": _Series("Validation loss", is_by_step=True),
    "learning_rate": _Series("Learning rate", style=Style(covers=(0.0,), may_be_log=False), is_by_step=True),
    "gradient_norm": _Series("Gradient norm", is_by_step=True),
    "step": _Series("Step", glance.number, style=Style(min_span=0.001, may_be_log=False)),
    "step_s": _Series("Step time", words.duration, Style(min_span=0.3, units=_SECONDS)),
    "memory_bytes": _Series("Memory", words.size, _MEMORY, shows_peak=True),
    "gpu_percent": _Series("GPU utilization", "{:.0f}%".format, Style(0, (0.0, 100.0), {"%": 1.0}, may_be_log=False)),
    "gpu_bytes": _Series("GPU memory", words.size, _MEMORY, shows_peak=True),
    "gpu_mhz": _Series("GPU clock in MHz", "{:.0f}".format, Style(min_span=0.3, may_be_log=False)),
}
_LEARNING = ("loss", "validation_loss", "learning_rate", "gradient_norm")
_SPEED = ("step_s", "gpu_percent", "gpu_mhz")
# These bear on an incident. Its cause decides, or else its kind.
_FIELDS_BY_TYPE = {
    "stall": ("step", "gpu_percent"),
    "loss": _LEARNING,
    "learning": _LEARNING,
    "slowdown": _SPEED,
    "gpu_fault": _SPEED,
    "gpu_idle": _SPEED,
    "memory_growth": ("memory_bytes",),
    "memory": ("memory_bytes",),
    "oom_kill": ("memory_bytes",),
    "gpu_memory": ("gpu_bytes",),
    "gpu_oom": ("gpu_bytes",),
}


class Mark(NamedTuple):
    """Shows the time from the start of an incident until it was detected."""

    began: float
    opened: float


@dataclass
class Chart:
    """Holds one quantity. `line`, `dots`, `off_scale` and `not_finite` are the paths of SVG."""

    title: str
    reading: str
    rows: dict[str, list[Tick]]
    marks: list[Mark]
    ticks: list[Tick] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    line: str = ""
    dots: str = ""
    off_scale: str = ""
    not_finite: str = ""


@dataclass
class Figure:
    """Holds the charts of one stretch of the run."""

    caption: str
    charts: list[Chart]

    @property
    def has_marks(self) -> bool:
        return any(chart.marks for chart in self.charts)


def of_run(summary: Snapshot, incidents: Sequence[Incident]) -> list[Figure]:
    """Returns all charts of one watcher's whole run."""
    own = [incident for incident in incidents if _watcher(incident) == summary.job.watcher]
    return _figures(summary.timeline, own, _all_fields(own))[:1]


def all_of_incidents(incidents: Sequence[Incident]) -> list[Figure]:
    """Returns all charts of the run, as far as its incidents hold them."""
    return _figures(*_last_timeline(incidents), _all_fields(incidents))[:1]


def of_incidents(incidents: Sequence[Incident]) -> list[Figure]:
    """Returns the charts that bear on the incidents, and those of the run's end too if the run is long."""
    fields = [_FIELDS_BY_TYPE.get(one.cause) or _FIELDS_BY_TYPE.get(one.kind, ()) for one in incidents]
    return _figures(*_last_timeline(incidents), dict.fromkeys(name for names in fields for name in names))


def _all_fields(incidents: Sequence[Incident]) -> list[str]:
    """The steps are charted only to show a stall."""
    has_stall = any(incident.kind == "stall" for incident in incidents)
    return [name for name in _SERIES if name != "step" or has_stall]


def _last_timeline(incidents: Sequence[Incident]) -> tuple[Timeline | None, list[Incident]]:
    """Returns the timeline with its watcher's incidents. Those of another watcher have a different clock."""
    charted = [incident for incident in incidents if incident.timeline]
    own = [incident for incident in incidents if charted and _watcher(incident) == _watcher(charted[0])]
    return next((incident.timeline for incident in reversed(own) if incident.timeline), None), own


def _watcher(incident: Incident) -> str:
    return incident.job.watcher if incident.job else ""


def _figures(timeline: Timeline | None, incidents: Sequence[Incident], fields: Collection[str]) -> list[Figure]:
    moments = _sound_moments(timeline) if timeline else []
    if not timeline or not moments or moments[-1].t <= 0:
        return []
    # Advice is about the whole run, so there is no moment to mark.
    marks = [mark for one in incidents if one.kind not in ADVICE_KINDS and (mark := _mark(timeline, one))]
    figures = [Figure("", _charts(moments, 0.0, fields, marks))]
    recent = moments[-RECENT_MOMENTS:]
    recent_s = recent[-1].t - recent[0].t
    if recent_s > 0 and moments[-1].t >= ZOOM_RATIO * recent_s:
        figures.append(Figure(f"The last {words.duration(recent_s)}", _charts(recent, recent[0].t, fields, marks)))
    return [figure for figure in figures if figure.charts]


def _sound_moments(timeline: Timeline) -> list[Moment]:
    moments = sorted((moment for moment in timeline.moments if 0 <= moment.t < MAX_TIME_S), key=lambda at: at.t)
    moments = moments[:: 1 + len(moments) // MOMENTS_DRAWN]
    return [moment if 0 <= (moment.step or 0) < MAX_STEP else replace(moment, step=None) for moment in moments]


def _mark(timeline: Timeline, incident: Incident) -> Mark | None:
    """Returns the mark in seconds."""
    try:
        start = datetime.fromisoformat(timeline.started_at)
        began, opened = (datetime.fromisoformat(date or "") - start for date in (incident.began_at, incident.opened_at))
    except (ValueError, TypeError):
        return None
    return Mark(began.total_seconds(), opened.total_seconds() + DATE_ERROR_S)


def _charts(moments: list[Moment], start_s: float, fields: Collection[str], marks: list[Mark]) -> list[Chart]:
    steps = Steps(moments)
    over_time = time_axis(start_s, moments[-1].t, steps)
    # A release that stored no steps still shows a stall, as the end of the step times.
    if "step" in fields and not steps.are_known:
        fields = dict.fromkeys("step_s" if name == "step" else name for name in fields)
    charts = []
    for name in fields:
        points = [(moment.t, value) for moment in moments if (value := _value(getattr(moment, name))) is not None]
        axis = over_time._replace(rows={"time": over_time.rows["time"]}) if name == "step" else over_time
        if _SERIES[name].is_by_step and steps.are_known:
            counted = [point for point in points if point[0] >= steps.times[0]]
            if len(counted) >= STEPS_COVER_SHARE * len(points):
                axis = step_axis(steps)
        if points:
            charts.append(_chart(_SERIES[name], points, axis, [mark for mark in marks if mark.opened >= start_s]))
    return charts


def _value(stored: float | str | None) -> float | str | None:
    """A value that is not finite is stored as text, such as "nan"."""
    if stored is None or isinstance(stored, str):
        return stored
    return None if abs(stored) > MAX_VALUE else 0.0 if abs(stored) < MIN_VALUE else stored


def _chart(series: _Series, points: list[tuple[float, float | str]], axis: Axis, marks: list[Mark]) -> Chart:
    points = [(axis.position_at(t), value) for t, value in points]
    finite = [value for _, value in points if not isinstance(value, str)]
    which, value = ("peak", max(finite)) if series.shows_peak else ("last", points[-1][1])
    placed = [Mark(axis.position_at(began), axis.position_at(max(began, opened))) for began, opened in marks]
    chart = Chart(series.title, f"{which} {value if isinstance(value, str) else series.show(value)}", axis.rows, placed)
    if finite:
        _draw(chart, points, scale_for(finite, series.style), series.show)
    for is_text, stretch in groupby(points, key=lambda point: isinstance(point[1], str)):
        places = [at for at, _ in stretch]
        chart.not_finite += f"M{places[0]} 0H{places[-1]}" if is_text else ""
    if texts := sorted({value for _, value in points if isinstance(value, str)}):
        chart.notes.append(f"the red bar marks {' and '.join(texts)}")
    return chart


def _draw(chart: Chart, points: list[tuple[float, float | str]], scale: Scale, show: Callable[[float], str]) -> None:
    """Draws the finite values. The line breaks at any other."""
    chart.ticks = scale.ticks
    for _, stretch in groupby(points, key=lambda point: isinstance(point[1], str)):
        corners = [f"{at} {scale.percent(value)}" for at, value in stretch if not isinstance(value, str)]
        chart.line += f"M{' '.join(corners)}" if len(corners) > 1 else ""
        if len(corners) == 1 or len(points) <= DOTS_UP_TO:
            chart.dots += "".join(f"M{corner}h0" for corner in corners)
    if scale.is_log:
        chart.notes.append("log scale")
    beyond = [(at, value) for at, value in points if not isinstance(value, str) and not scale.has(value)]
    if beyond:
        chart.off_scale = "".join(f"M{at} {scale.percent(value)}h0" for at, value in beyond)
        chart.notes.append(
            f"red dots are off the scale, as far as {show(max((value for _, value in beyond), key=abs))}"
        )
