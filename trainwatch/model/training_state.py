"""What the probe reads from the job's optimizer and framework, for `status`. It never opens an incident."""

from typing import Literal

from msgspec import Struct


class Plan(Struct, frozen=True, omit_defaults=True):
    """How far a framework's loop has got, in its own count, which includes the runs that it has resumed."""

    done: int
    total: int
    unit: Literal["step", "batch", "timestep"] = "step"
    epoch: int | None = None  # It counts from 1.
    epochs: int | None = None


class TrainingState(Struct, frozen=True, omit_defaults=True):
    """Holds what has changed since the probe's last such message."""

    plan: Plan | None = None
    learning_rate: float | None = None
    validation: dict[str, float | Literal["nan", "inf", "-inf"]] = {}
