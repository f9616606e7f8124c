"""The failures in the output that the job has not been seen to survive."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

from trainwatch.ecosystem.launchers import slurm
from trainwatch.parse.failures import Failure

# These are for each rank and stream, so that no rank's failure is pushed out by those of the others.
FIRST_KEPT = 48
LAST_KEPT = 16
KEPT_IN_ALL = 2048
# Other ranks, and batches that were ready, can yield a step or two after a failure.
STEPS_TO_SURVIVE = 3
STEPS_TO_OUTLAST_A_KILL = 100  # between TERM and KILL a job may train on


@dataclass(eq=False)
class SeenFailure:
    failure: Failure
    t: float
    source: str
    line: int  # how many lines of its source came before it
    steps_since: int = 0

    @cached_property
    def error_kind(self) -> str:
        """The error without the pids, ports and sizes in which its repeats differ."""
        return re.sub(r"\d+", "", self.failure.error[:200])


class Failures:
    def __init__(self) -> None:
        self.unresolved: list[SeenFailure] = []
        self.last_thread_death: SeenFailure | None = None  # its queue may feed many more steps
        self.last_process_death: SeenFailure | None = None

    def add(self, seen_failure: SeenFailure) -> None:
        failure = seen_failure.failure
        self.unresolved = [each for each in self.unresolved if each.failure is not failure.origin]
        self.unresolved.append(seen_failure)
        alongside = [
            each for each in self.unresolved if (each.source, each.failure.rank) == (seen_failure.source, failure.rank)
        ]
        if len(alongside) > FIRST_KEPT + LAST_KEPT:
            self.unresolved.remove(_least_telling(alongside))
        elif len(self.unresolved) > KEPT_IN_ALL:
            self.unresolved.remove(_least_telling(self.unresolved))
        if failure.thread:
            self.last_thread_death = seen_failure
        elif failure.process:
            self.last_process_death = seen_failure

    def job_went_on(self, since: Callable[[SeenFailure], bool]) -> None:
        for each in self.unresolved:
            each.steps_since += since(each)
        self.unresolved = [each for each in self.unresolved if each.steps_since < _steps_to_survive(each.failure)]

    def ended_well(self, source: str) -> None:
        """A batch script may say so whatever happened, so only what the job had caught is forgiven."""
        self.unresolved = [
            each
            for each in self.unresolved
            if each.source != source or each.failure.form != "exception" or each.failure.ends_program
        ]


def _steps_to_survive(failure: Failure) -> int:
    return STEPS_TO_OUTLAST_A_KILL if slurm.CANCELLED in failure.error else STEPS_TO_SURVIVE


def _least_telling(seen_failures: list[SeenFailure]) -> SeenFailure:
    """One that repeats an earlier error. The only error of its kind may be the cause of all the others."""
    seen = set()
    for position, each in enumerate(seen_failures[:-1]):
        if position >= FIRST_KEPT and each.error_kind in seen:
            return each
        seen.add(each.error_kind)
    return seen_failures[FIRST_KEPT]
