"""What the probe reads from the job's optimizer and framework, for `status`. No incident depends on it."""

from typing import Literal

from msgspec import Struct


class Plan(Struct, frozen=True, omit_defaults=True):
    """How far a framework's loop has got, in its own count, which includes the runs that it has resumed."""

    done: int
    total: int
    unit: Literal["step", "batch", "timestep"] = "step"
    epoch: int | None = None  # It is numbered as the framework prints it.
    epochs: int | None = None


class TrainingState(Struct, frozen=True, omit_defaults=True):
    """Holds what has changed since the probe's last such message."""

    plan: Plan | None = None
    learning_rate: float | None = None
    validation: dict[str, float | Literal["nan", "inf", "-inf"]] = {}
