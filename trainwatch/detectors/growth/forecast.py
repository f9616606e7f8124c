"""Writes what every incident about growth says: how fast the gauge grows, and when it reaches its limit."""

import math

from trainwatch.detectors.context import new_incident
from trainwatch.detectors.growth.rule import grew_in_training
from trainwatch.detectors.growth.symptoms import Growth
from trainwatch.history.history import History
from trainwatch.history.run_position import steps_now
from trainwatch.model import words
from trainwatch.model.incident import Forecast, Incident
from trainwatch.model.kinds import Cause, Kind

# A slower rate is shown per hour, where it is easier to read.
SMALLEST_BYTES_PER_MINUTE = 10**6
SMALLEST_COUNT_PER_MINUTE = 1
# The evidence gives the time of day only for a limit that is at least this far away. The headline has the duration.
DATE_SHOWN_FROM_S = 10 * words.MINUTE_S
# This is about three years. A later date helps nobody, and may be too large for `datetime`.
LATEST_DATE_S = 10**8
ENDS_FIRST_BY = 2  # Both times are estimates, so the job is said to end first only if it does so by this factor.


def forecast_of(history: History, growth: Growth) -> Forecast:
    """Returns the figures of the growth, as they are stored in the incident."""
    gauge, rate = growth.gauge, growth.trend.rate
    forecast = Forecast(gauge.unit, round(words.MINUTE_S * rate, 3), limit=gauge.limit)
    step_s = history.step_s
    if step_s and grew_in_training(history, growth.trend):
        forecast.per_step = round(rate * step_s, 4)
    if gauge.room < math.inf:
        forecast.room = gauge.room
    if growth.left_s < math.inf:
        forecast.seconds_left = round(growth.left_s)
    if growth.left_s < LATEST_DATE_S and not growth.ended_with_job:
        forecast.full_at = history.date(history.now + growth.left_s)
    return forecast


def begin_incident(history: History, growth: Growth, kind: Kind, cause: Cause, opening: str) -> Incident:
    """Returns an incident with its headline and forecast. `opening` is the headline up to the rate."""
    forecast = forecast_of(history, growth)
    headline = f"{opening} {_describe_rate(forecast)}"
    if forecast.seconds_left is not None:
        reaches = "would have reached" if growth.ended_with_job else "reaches"
        headline += f". At this rate, usage {reaches} {forecast.limit} in {words.duration(growth.left_s)}"
    incident = new_incident(history, kind, cause, headline, began_at=growth.trend.first.t)
    incident.forecast = forecast
    incident.evidence = [_describe_rise(growth, forecast)]
    if growth.left_s == math.inf and growth.most_to_come < growth.gauge.room:
        most = _amount(growth.most_to_come, forecast.unit)
        incident.evidence.append(f"The growth will stop after at most {most} more, so the limit will not be reached.")
    elif growth.left_s < math.inf and not growth.ended_with_job:
        job_left_s = history.output.outlook.forecast(history.now, steps_now(history), None).remaining_s
        if job_left_s and ENDS_FIRST_BY * job_left_s < growth.left_s:
            incident.evidence.append(f"By its own total, this training ends first, in {words.duration(job_left_s)}.")
    if growth.ended_with_job:
        incident.confidence = "medium"
        incident.evidence.append("It was still rising at the last training step, and then the job ended.")
    if history.gauges.latest:
        incident.unseen += history.gauges.latest.unseen
    return incident


def _describe_rate(forecast: Forecast) -> str:
    unit = forecast.unit
    if forecast.per_minute >= (SMALLEST_BYTES_PER_MINUTE if unit == "bytes" else SMALLEST_COUNT_PER_MINUTE):
        rate = f"{_amount(forecast.per_minute, unit)}/min"
    else:
        rate = f"{_amount(words.HOUR_S / words.MINUTE_S * forecast.per_minute, unit)}/h"
    return f"{rate} ({_amount(forecast.per_step, unit)}/step)" if forecast.per_step else rate


def _describe_rise(growth: Growth, forecast: Forecast) -> str:
    trend, unit = growth.trend, forecast.unit
    text = f"Usage rose steadily by {_amount(trend.rise, unit)} in {words.duration(trend.span_s)}"
    if forecast.room is not None:
        text += f". The limit leaves room for another {_amount(forecast.room, unit)}"
    if forecast.full_at and growth.left_s >= DATE_SHOWN_FROM_S:
        day, _, time = forecast.full_at.partition("T")
        text += f", which lasts until about {day} {time[: len('HH:MM')]} UTC"
    return f"{text}."


def _amount(value: float, unit: str) -> str:
    """Returns the value with its unit, such as "243 MB" or "0.78 threads"."""
    if unit == "bytes":
        return words.size(value)
    has_two_digits = round(value) >= 10
    return f"{value:.0f} {unit}" if has_two_digits else f"{value:.2g} {unit}"
