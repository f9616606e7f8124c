"""What a detector is, and the signals that it may yield. inputs.py has what it is given.

A detector only reports what it sees. The tracker (engine/tracker.py) does the rest: it applies `mute`, opens, revises
and resolves the incident, and stops the job. The engine acts on each signal as soon as it is yielded, so the code after
a `yield` already sees the result.
"""

import math
from collections.abc import Callable, Hashable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Protocol

from trainwatch.history.feedback import Feedback
from trainwatch.model.effects import Effect
from trainwatch.model.incident import Incident
from trainwatch.model.kinds import Cause, IncidentType, Kind
from trainwatch.model.records import Record

# The `act_from` of a fault whose limit is still far away.
NOT_YET = math.inf


class TrackedIncident(Protocol):
    """An open incident, as a detector may see it."""

    @property
    def key(self) -> Hashable: ...

    @property
    def incident(self) -> Incident: ...

    @property
    def opened_at(self) -> float: ...

    @property
    def act_from(self) -> float: ...

    @property
    def is_job_ending(self) -> bool:
        """Whether the job is over, or was told to end. Such a job moves again, which is no recovery."""

    @property
    def awaits_recheck(self) -> bool:
        """Whether the next `Firing` will stop the job."""


class OpenIncidents(Protocol):
    """The tracker, as a detector may see it."""

    @property
    def is_stopping(self) -> bool:
        """Whether trainwatch is stopping the job."""

    def get(self, kind: Kind, key: Hashable = None) -> TrackedIncident | None:
        """Returns the open incident that a `Firing` with this kind and key began."""

    def find(self, *types: IncidentType) -> TrackedIncident | None:
        """Returns an open incident of the first of these types that has one."""

    def is_muted(self, kind: Kind, cause: Cause | None = None) -> bool:
        """The tracker drops muted signals anyway. A detector asks only to save the cost of gathering evidence."""


@dataclass(frozen=True)
class Firing:
    """Says that a fault holds right now.

    The first one opens an incident. A later one with the same kind and key is the recheck that `--on` waits for.
    """

    kind: Kind
    cause: Cause
    explain: Callable[[], Incident]
    """Writes the incident. It is called only when one opens or is revised."""
    key: Hashable = None
    """Tells faults of one kind apart where several can be open at once, such as one for each GPU."""
    revises: bool = False
    """The detector knows more than the open incident says, which is therefore written and reported again."""
    act_from: float = 0.0
    """The job is not stopped before this time."""
    job_is_over: bool = False
    possible_causes: tuple[IncidentType, ...] = ()
    """Open incidents that would explain this one, if they are not those that causality.py lists for its cause."""


@dataclass(frozen=True)
class Changed:
    """Keeps the figures of an open incident current, and does not report it again."""

    tracked: TrackedIncident
    fields: Mapping[str, object] = field(default_factory=dict)
    act_from: float | None = None


@dataclass(frozen=True)
class Cleared:
    """Says that the fault is over."""

    tracked: TrackedIncident
    outcome: str


# An effect asks for evidence, such as a profile. The answer comes later, as a record.
Signal = Firing | Changed | Cleared | Effect | Feedback
Signals = Iterator[Signal]


class Detector(Protocol):
    @property
    def observes(self) -> tuple[type[Record], ...]:
        """The types of record for which `observe` is called."""

    def observe(self, record: Record) -> Signals:
        """Is called after the history has had the record."""
