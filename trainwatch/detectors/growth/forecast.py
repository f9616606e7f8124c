"""What all incidents on growth say: how fast, and until when."""

import math

from trainwatch.detectors.context import new_incident
from trainwatch.detectors.growth.symptoms import Growth
from trainwatch.history.history import History
from trainwatch.model import words
from trainwatch.model.incident import Forecast, Incident
from trainwatch.model.kinds import Cause, Kind


def amount(value: float, unit: str) -> str:
    if unit == "bytes":
        return words.size(value)
    return f"{value:.0f}" if value >= 9.5 else f"{value:.2g}"


def forecast_of(history: History, growth: Growth) -> Forecast:
    gauge, rate, step_s = growth.gauge, growth.trend.rate, history.step_s
    forecast = Forecast(gauge.unit, round(60 * rate, 3), limit=gauge.limit)
    if step_s and history.trained_at >= growth.trend.last.t - growth.trend.span_s / 2:
        forecast.per_step = round(rate * step_s, 4)
    if gauge.room < math.inf:
        forecast.room = gauge.room
    if growth.left_s < math.inf:
        forecast.seconds_left = round(growth.left_s)
        forecast.full_at = history.date(history.now + growth.left_s) if growth.left_s < 10**8 else None
    return forecast


def begin_incident(history: History, growth: Growth, kind: Kind, cause: Cause, what: str) -> Incident:
    """`what` is the headline up to the rate."""
    trend, unit, forecast = growth.trend, growth.gauge.unit, forecast_of(history, growth)
    rate = f"{amount(forecast.per_minute, unit)} a minute"
    if forecast.per_minute < (1e6 if unit == "bytes" else 1):
        rate = f"{amount(60 * forecast.per_minute, unit)} an hour"
    per_step = f" ({amount(forecast.per_step, unit)} a step)" if forecast.per_step else ""
    headline = f"{what} {rate}{per_step}"
    if forecast.seconds_left is not None:
        headline += f"; at that rate it reaches {forecast.limit} in {words.duration(growth.left_s)}"
    incident = new_incident(history, kind, cause, headline, began_at=trend.first.t)
    incident.forecast = forecast
    steady = f"It has risen steadily for {words.duration(trend.span_s)}, by {amount(trend.rise, unit)}"
    if forecast.room is not None:
        steady += f"; {amount(forecast.room, unit)} {'is' if unit == 'bytes' else 'are'} left"
    if forecast.full_at and growth.left_s >= 600:
        steady += f", until about {forecast.full_at[:16].replace('T', ' ')} UTC"
    incident.evidence = [f"{steady}."]
    if growth.left_s == math.inf and growth.rest < growth.gauge.room:
        incident.evidence.append(f"At most {amount(growth.rest, unit)} more can come, which fits.")
    if history.gauges.latest:
        incident.unseen += history.gauges.latest.unseen
    return incident
