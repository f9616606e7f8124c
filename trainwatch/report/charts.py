"""A timeline as the points of lines on one time axis. All positions are in percent, so that they fit any screen."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import datetime

from trainwatch.model import words
from trainwatch.model.incident import Incident, Moment, Timeline

MOMENTS_DRAWN = 400
RECENT_MOMENTS = 120
ZOOM_FROM = 6  # times as long as the recent part
TICKS = 4
LOGARITHMIC_FROM = 50  # times the lowest value

_SERIES: list[tuple[str, str, Callable[[float], str]]] = [
    ("Step time", "step_s", words.duration),
    ("Loss", "loss", "{:.3g}".format),
    ("Memory", "memory_bytes", words.size),
    ("GPU busy", "gpu_percent", "{:.0f}%".format),
    ("GPU clock", "gpu_mhz", "{:.0f} MHz".format),
]
_STEPS_S = (1, 2, 5, 10, 15, 30, 60, 120, 300, 600, 900, 1800, 3600, 7200, 21600, 43200, 86400)


@dataclass
class Chart:
    title: str
    last: str
    top: str
    bottom: str
    points: str
    not_finite_from: float | None = None


@dataclass
class Mark:
    kind: str
    began: float
    opened: float


@dataclass
class Figure:
    caption: str
    charts: list[Chart]
    marks: list[Mark]
    ticks: list[tuple[float, str]]


def figures_of(timeline: Timeline | None, incidents: Sequence[Incident]) -> list[Figure]:
    moments = (
        sorted((each for each in timeline.moments if 0 <= each.t < 1e10), key=lambda each: each.t) if timeline else []
    )
    if timeline is None or len(moments) < 2 or moments[-1].t <= 0:
        return []
    moments = moments[:: 1 + len(moments) // MOMENTS_DRAWN]
    figures, recent = (
        [_figure("Since the watching began", timeline, moments, 0.0, incidents)],
        moments[-RECENT_MOMENTS:],
    )
    if incidents and 0 < ZOOM_FROM * (recent[-1].t - recent[0].t) <= moments[-1].t:
        caption = f"The last {words.duration(recent[-1].t - recent[0].t)}"
        figures.append(_figure(caption, timeline, recent, recent[0].t, incidents))
    return [each for each in figures if each.charts]


def _figure(
    caption: str, timeline: Timeline, moments: list[Moment], start: float, incidents: Sequence[Incident]
) -> Figure:
    span = max(moments[-1].t - start, 1e-3)

    def x(t: float) -> float:
        return round(min(100.0, max(0.0, 100 * (t - start) / span)), 2)

    charts = [chart for series in _SERIES if (chart := _chart(*series, moments, x))]
    times = [(each.kind, _seconds(timeline, each.began_at), _seconds(timeline, each.opened_at)) for each in incidents]
    marks = [
        Mark(kind, x(began), x(opened + 1)) for kind, began, opened in times if began is not None and opened is not None
    ]
    step = next((each for each in _STEPS_S if span / each <= TICKS + 1), 86400 * math.ceil(span / TICKS / 86400))
    at = [step * number for number in range(math.ceil(start / step), int((start + span) / step) + 1)]
    return Figure(caption, charts, marks, [(x(each), _clock(each, step)) for each in at])


def _chart(
    title: str, name: str, show: Callable[[float], str], moments: list[Moment], x: Callable[[float], float]
) -> Chart | None:
    known = [(each.t, value) for each in moments if (value := getattr(each, name)) is not None]
    finite = [(t, value) for t, value in known if not isinstance(value, str) and abs(value) < 1e300]
    if not known or len(known) == len(finite) == 1:
        return None
    values = [value for _, value in finite] or [0.0]
    low, high = min(0.0, *values), max(100.0 * (name == "gpu_percent"), *values)
    scale: Callable[[float], float] = float
    if name == "loss" and min(values) > 0 and high > LOGARITHMIC_FROM * min(values):
        title, low, scale = f"{title} (log scale)", min(values), math.log
    height = (scale(high) - scale(low)) or 1.0
    points = " ".join(f"{x(t)},{94 - 88 * (scale(value) - scale(low)) / height:.1f}" for t, value in finite)
    last = known[-1][1]
    chart = Chart(title, last if isinstance(last, str) else show(last), show(high), show(low) if low else "0", points)
    if isinstance(last, str):
        chart.not_finite_from = x(finite[-1][0] if finite else known[0][0])
    return chart


def _seconds(timeline: Timeline, date: str | None) -> float | None:
    try:
        return (datetime.fromisoformat(date or "") - datetime.fromisoformat(timeline.started_at)).total_seconds()
    except (ValueError, TypeError):
        return None


def _clock(seconds: int, step: int) -> str:
    if step >= 86400:
        return f"{seconds // 86400} d"
    if step >= 3600:
        return f"{seconds // 3600} h"
    if seconds >= 3600:
        return f"{seconds // 3600}:{seconds // 60 % 60:02}" + (" h" if step >= 60 else f":{seconds % 60:02}")
    return f"{seconds // 60} min" if step >= 60 else f"{seconds} s"
