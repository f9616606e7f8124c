"""A chart has steps on its axis, round ticks, and a scale that shows the change."""

import math
import re

import msgspec
import pytest
from support import TESTS

from trainwatch.engine.engine import Engine
from trainwatch.history import timeline
from trainwatch.model.incident import Incident, JobFacts, Moment, Timeline
from trainwatch.model.snapshot import Snapshot
from trainwatch.report.charts import figures
from trainwatch.store.recording import read_recording, recordings_of
from trainwatch.store.snapshots import snapshots_of
from trainwatch.watch.replay import published, recorded_settings

START = "2026-03-01T10:00:00+00:00"
FALLING = [4.4 - 0.6 * n / 99 for n in range(100)]


def charts_of(moments, incidents=()):
    summary = Snapshot(job=JobFacts(), timeline=Timeline(START, moments))
    return {chart.title: chart for figure in figures.of_run(summary, incidents) for chart in figure.charts}


def loss_chart(losses):
    return charts_of([Moment(2.0 * n + 2, loss=loss, step=10 * n) for n, loss in enumerate(losses)])["Loss"]


def labels(ticks):
    return [tick.label for tick in ticks]


def corners(path):
    numbers = list(map(float, re.findall(r"[\d.]+", path.replace("h0", " "))))
    return list(zip(numbers[::2], numbers[1::2], strict=True))


def height_used(points):
    return max(y for _, y in points) - min(y for _, y in points)


@pytest.mark.parametrize(
    ("losses", "ticks"),
    [
        (FALLING, ["3.8", "4", "4.2", "4.4"]),
        ([11 * 0.93**n + 0.01 for n in range(150)], ["0.01", "0.1", "1", "10"]),
        ([-15.0 * n for n in range(100)], ["-1500", "-1000", "-500", "0"]),
        ([0.3 - 0.006 * n for n in range(100)], ["-0.4", "-0.2", "0", "0.2", "0.4"]),
        ([2e-7 - 1e-9 * n for n in range(100)], ["1e-7", "1.5e-7", "2e-7"]),
        ([2.4 - 0.04 * n for n in range(40)] + [7e4] * 60, ["1", "10", "100", "1000", "10000"]),
        ([2.0] * 50 + [2 * 1.5**n for n in range(50)], ["1e2", "1e4", "1e6", "1e8"]),
    ],
)
def test_the_change_fills_the_chart_and_the_ticks_are_round(losses, ticks):
    chart = loss_chart(losses)
    assert (labels(chart.ticks), height_used(corners(chart.line)) > 70, chart.off_scale) == (ticks, True, "")


def test_a_spike_is_named_and_does_not_flatten_the_rest():
    chart = loss_chart([*FALLING[:60], 1e9, *FALLING[61:]])
    assert (labels(chart.ticks), corners(chart.off_scale)) == (["3.8", "4", "4.2", "4.4"], [(60.61, 0)])
    assert chart.notes == ["red dots are off the scale, as far as 1e+09"]


def test_a_first_value_far_above_the_rest_is_no_spike():
    chart = loss_chart([900.0, *FALLING])
    assert (chart.off_scale, chart.notes) == ("", ["log scale"])


def test_the_line_breaks_where_the_values_are_not_finite():
    chart = loss_chart([*FALLING[:20], "inf", *FALLING[21:80], *["nan"] * 21])
    assert (chart.line.count("M"), chart.not_finite, chart.reading) == (2, "M20.0 0H20.0M80.0 0H100.0", "last nan")
    only_nans = loss_chart(["nan"] * 5)
    assert (only_nans.line, only_nans.ticks, only_nans.not_finite) == ("", [], "M0.0 0H100.0")


@pytest.mark.parametrize("value", [0.6931, 0.0, -3.0, 1e-320, 1e299])
def test_a_constant_is_a_level_line_between_different_ticks(value):
    chart = loss_chart([value] * 30)
    assert (height_used(corners(chart.line)), len(set(labels(chart.ticks))) > 2) == (0, True)


def test_a_single_value_is_a_dot():
    chart = loss_chart([None, 2.5, None])
    assert (chart.line, corners(chart.dots), "2.5" in labels(chart.ticks)) == ("", [(50, 50)], True)


def test_noise_in_the_step_time_does_not_look_like_change():
    chart = charts_of([Moment(n + 1, step_s=0.1 + 0.002 * (n % 2)) for n in range(50)])["Step time"]
    assert (height_used(corners(chart.line)) < 10, "100 ms" in labels(chart.ticks)) == (True, True)


def test_the_loss_is_drawn_by_step_and_a_stall_shows_over_time():
    moments = [
        Moment(t, 0.1 if t <= 100 else None, 1 / t if t <= 100 else None, step=min(t, 100) * 400) for t in range(1, 401)
    ]
    stall = Incident(kind="stall", cause="deadlock", confidence="high", headline="")
    stall.began_at, stall.opened_at = "2026-03-01T10:01:40+00:00", "2026-03-01T10:06:40+00:00"
    charts = charts_of(moments[::2], [stall])
    assert {title: labels(ticks) for title, ticks in charts["Loss"].rows.items()} == {
        "step": ["0", "10k", "20k", "30k", "40k"]
    }
    assert corners(charts["Loss"].line)[-1][0] > 98
    assert list(charts["Step time"].rows) == ["step", "time"]
    (mark,) = charts["Step"].marks
    assert (round(mark.began), mark.opened, {y for x, y in corners(charts["Step"].line) if x > 26}) == (25, 100, {0})
    assert "Step" not in charts_of(moments)


def test_steps_that_start_over_leave_the_axis_to_the_time():
    chart = charts_of([Moment(n + 1, loss=1.0, step=n % 30) for n in range(100)])["Loss"]
    assert {title: labels(ticks) for title, ticks in chart.rows.items()} == {"time": ["0", "30 s", "60 s", "90 s"]}


def test_a_run_of_the_first_release_is_charted_over_time():
    (summary,) = snapshots_of(TESTS / "stored/0.1.0/run")
    (figure,) = figures.of_run(summary, [])
    assert {title for chart in figure.charts for title in chart.rows} == {"time"}
    assert "Loss" in [chart.title for chart in figure.charts]


def test_a_chain_keeps_its_charts_when_its_last_incident_has_no_timeline():
    leak = Incident(kind="memory_growth", cause="heap", confidence="high", headline="")
    leak.timeline = Timeline(START, [Moment(n + 1, loss=1.0, memory_bytes=n * 10**8) for n in range(30)])
    (figure,) = figures.of_incidents(
        [leak, msgspec.structs.replace(leak, kind="crash", cause="unknown", timeline=None)]
    )
    assert [(chart.title, chart.reading) for chart in figure.charts] == [("Memory", "peak 2.9 GB")]


def test_a_long_run_keeps_every_validation_within_the_bound():
    kept = timeline.Timeline()
    for n in range(20_000):
        kept.add(timeline.Figures(n, step=5 * n, validation_loss=None if n % 1000 else n, gradient_norm=math.nan))
    moments = kept.moments(timeline.Figures(19_999, validation_loss=19_000.2))
    assert len(moments) <= timeline.WHOLE_KEPT + timeline.RECENT_KEPT
    assert [at.validation_loss for at in moments if at.validation_loss is not None] == list(range(0, 20_000, 1000))
    assert all((at.step, at.gradient_norm) == (5 * at.t, "nan") for at in moments)


def test_an_evaluation_after_the_last_sample_is_charted():
    kept = timeline.Timeline()
    kept.add(timeline.Figures(2.0, loss=0.9, step=10, validation_loss=0.8))
    kept.add(timeline.Figures(4.0, step=20, memory_bytes=7))
    last = kept.moments(timeline.Figures(5.0, loss=0.9, step=25, validation_loss=0.5))[-1]
    assert last == Moment(5.0, memory_bytes=7, step=25, validation_loss=0.5)


def replayed(name):
    (recording,) = recordings_of(TESTS / "recordings/run" / name)
    started, records = read_recording(recording)
    engine = Engine(started, recorded_settings(started, recording))
    for record in records:
        list(published(engine.feed(record)))
    return engine.snapshot()


def test_the_axis_ends_at_the_step_that_the_summary_gives():
    summary = replayed("healthy-ddp-two-ranks")
    assert summary.timeline.moments[-1].step == summary.step == 156
