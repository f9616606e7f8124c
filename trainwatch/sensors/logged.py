"""Reads what the probe passes on: the values that the job gave to a library such as W&B, and its training state."""

import math

from msgspec import Struct

from trainwatch.model.records import Output, ScalarStep
from trainwatch.model.training_state import Plan, TrainingState
from trainwatch.parse.redact import Redactor
from trainwatch.sensors.messages import ProbeMessages
from trainwatch.sensors.scalars import safe_tags, storable

PROCESSES_REPORTED = 2


class _Entry(Struct):
    """Is what probe/trainwatch_values.py sends."""

    library: str
    step: int
    values: dict[str, float]


class _State(Struct):
    """Is what probe/trainwatch_state.py sends."""

    plan: Plan | None = None
    learning_rate: float | None = None
    validation: dict[str, float] = {}


def logged_values(messages: ProbeMessages, redactor: Redactor) -> list[Output]:
    """Returns the new values. Each process is a source of its own, since it may be one trial of a sweep."""
    by_source: dict[str, list[ScalarStep]] = {}
    for pid, entry in messages.take("values", _Entry):
        values = storable(entry.values, safe_tags(entry.values, redactor))
        by_source.setdefault(f"{entry.library} (pid {pid})", []).append(ScalarStep(entry.step, values))
    outputs = [
        Output(source, [], scalars=True, scalar_steps=steps, is_from_probe=True) for source, steps in by_source.items()
    ]
    return [*outputs, *_states(messages, redactor)]


def _states(messages: ProbeMessages, redactor: Redactor) -> list[Output]:
    """Merges each process's messages into one, which has the latest of each value."""
    merged: dict[int, _State] = {}
    for pid, sent in messages.take("state", _State):
        state = merged.setdefault(pid, _State())
        state.plan = sent.plan or state.plan
        state.validation = state.validation | sent.validation
        if sent.learning_rate is not None and math.isfinite(sent.learning_rate):
            state.learning_rate = sent.learning_rate
    # Ranks send the same, so a few stand for all. Often only one has the metrics.
    chosen = sorted(merged, key=lambda pid: (not merged[pid].validation, pid))[:PROCESSES_REPORTED]
    return [_as_output(pid, merged[pid], redactor) for pid in chosen]


def _as_output(pid: int, sent: _State, redactor: Redactor) -> Output:
    validation = storable(sent.validation, safe_tags(sent.validation, redactor))
    state = TrainingState(sent.plan, sent.learning_rate, validation)
    return Output(f"probe (pid {pid})", [], scalars=True, is_from_probe=True, state=state)
