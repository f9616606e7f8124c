"""The failures in the output that the job has not been seen to survive."""

from collections.abc import Callable
from dataclasses import dataclass

from trainwatch.parse.failures import Failure

FIRST_KEPT = 48
LAST_KEPT = 16
# Other ranks, and batches that were ready, can yield a step or two after a failure.
STEPS_TO_SURVIVE = 3
STEPS_TO_OUTLAST_A_KILL = 100  # between TERM and KILL a job may train on


@dataclass(eq=False)
class Sighting:
    failure: Failure
    t: float
    source: str
    line: int  # how many lines of its source came before it
    steps_since: int = 0


class Failures:
    def __init__(self) -> None:
        self.standing: list[Sighting] = []
        self.last_thread_death: Sighting | None = None  # its queue may feed many more steps
        self.last_process_death: Sighting | None = None

    def add(self, sighting: Sighting) -> None:
        failure = sighting.failure
        self.standing = [each for each in self.standing if each.failure is not failure.origin]
        self.standing.append(sighting)
        if len(self.standing) > FIRST_KEPT + LAST_KEPT:
            del self.standing[FIRST_KEPT]
        if failure.thread:
            self.last_thread_death = sighting
        elif failure.process:
            self.last_process_death = sighting

    def job_went_on(self, since: Callable[[Sighting], bool]) -> None:
        for each in self.standing:
            each.steps_since += since(each)
        self.standing = [
            each
            for each in self.standing
            if each.steps_since < (STEPS_TO_OUTLAST_A_KILL if "CANCELLED" in each.failure.error else STEPS_TO_SURVIVE)
        ]

    def ended_well(self, source: str) -> None:
        """A batch script may say so whatever happened, so only what the job had caught is forgiven."""
        self.standing = [
            each
            for each in self.standing
            if each.source != source or each.failure.form != "exception" or each.failure.ends_program
        ]
