"""Keeps the latest learning rate, gradient norm and validation metrics, wherever the job has shown them."""

import math
from enum import IntEnum
from typing import NamedTuple

from trainwatch.history.bounded import BoundedDict
from trainwatch.model.records import Output, ScalarStep
from trainwatch.model.training_state import TrainingState
from trainwatch.parse import validation
from trainwatch.parse.metrics import Reading, optimizer_values_in
from trainwatch.parse.numbers import Notation

METRICS_KEPT = 16  # A job may log one for each class, and a status has one line for them.


class _Origin(IntEnum):
    """A value is replaced only by one of the same origin or a higher one."""

    EVENT_FILE = 0  # TensorBoard's writer may flush minutes later.
    JOB = 1
    OPTIMIZER = 2


class _Value(NamedTuple):
    name: str
    number: float
    origin: _Origin


class LatestValues:
    def __init__(self) -> None:
        self._rate: _Value | None = None
        self._norm: _Value | None = None
        self._metrics: BoundedDict[str, _Value] = BoundedDict(METRICS_KEPT)

    @property
    def learning_rate(self) -> float | None:
        return self._rate.number if self._rate else None

    @property
    def gradient_norm(self) -> float | None:
        return self._norm.number if self._norm else None

    @property
    def validation(self) -> dict[str, float]:
        return {value.name: value.number for value in self._metrics.values()}

    @property
    def validation_loss(self) -> float | None:
        loss = self._metrics.get("loss") or self._metrics.get("testloss")
        return loss.number if loss else None

    def read_line(self, reading: Reading | None, line: str, notation: Notation, is_training: bool) -> None:
        """Before the training, a rate on a line of its own is a setting, which a schedule may never reach."""
        text = reading.spelled_out if reading and reading.spelled_out else line.lower()
        if reading and reading.training and (is_training or reading.loss is not None):
            self._set(reading.learning_rate, reading.gradient_norm, _Origin.JOB)
        elif is_training and ("lr" in text or "rate" in text or "norm" in text):
            self._set(*optimizer_values_in(text, notation), _Origin.JOB)
        if validation.may_have_metrics(text):
            is_of_one_batch = bool(reading and reading.other_work and _counts_batches(reading, text))
            self._add(validation.metrics_in_line(text, notation, is_of_one_batch), _Origin.JOB)

    def read_scalars(self, output: Output, scalars: ScalarStep, reading: Reading | None) -> None:
        origin = _Origin.JOB if output.is_from_probe else _Origin.EVENT_FILE
        if reading:
            self._set(reading.learning_rate, reading.gradient_norm, origin)
        self._add(validation.metrics_in_scalars(scalars.numbers(), scalars.is_validation), origin)

    def read_state(self, state: TrainingState) -> None:
        self._set(state.learning_rate, None, _Origin.OPTIMIZER)
        numbers = {name: float(value) for name, value in state.validation.items()}
        self._add(validation.metrics_in_scalars(numbers, is_validation=False), _Origin.JOB)

    def _set(self, rate: float | None, norm: float | None, origin: _Origin) -> None:
        if rate is not None and math.isfinite(rate) and _gives_way(self._rate, origin):
            self._rate = _Value("", rate, origin)
        if norm is not None and _gives_way(self._norm, origin):
            self._norm = _Value("", norm, origin)

    def _add(self, metrics: dict[str, float], origin: _Origin) -> None:
        # The first ones are the main ones, and must not be pushed out by the rest of the same evaluation.
        for name, number in list(metrics.items())[:METRICS_KEPT]:
            key = validation.key_of(name)
            known = self._metrics.get(key)
            if _gives_way(known, origin):
                self._metrics[key] = _Value(known.name if known else name, number, origin)


def _gives_way(known: _Value | None, origin: _Origin) -> bool:
    return known is None or known.origin <= origin


def _counts_batches(reading: Reading, text: str) -> bool:
    """MMEngine sums up an evaluation beside its full count, as in `[7/7]`. A tqdm bar ends with its last batch."""
    is_counted = reading.is_bar or reading.counter.endswith("batch")
    return is_counted and (reading.step != reading.total or "%|" in text)
