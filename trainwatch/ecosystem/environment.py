"""Says which environment variables of launchers and schedulers give a process's rank."""

from collections.abc import Mapping
from functools import cache

from trainwatch.ecosystem.catalog import all_software
from trainwatch.ecosystem.software import RankVariables


def rank_variables(environment: Mapping[str, str]) -> list[RankVariables]:
    """Returns the variables that may give the global rank in this environment, the most reliable first."""
    return [variables for variables in _all_rank_variables() if environment.get(variables.node, "0") == "0"]


def task_variables(environment: Mapping[str, str]) -> list[RankVariables]:
    """Returns the variables in this environment that number a scheduler's tasks, which need not be ranks."""
    return [software.tasks for software in all_software() if software.tasks and software.tasks.rank in environment]


@cache
def _all_rank_variables() -> list[RankVariables]:
    innermost_first = sorted(all_software(), key=lambda software: -software.layer)
    candidates = [variables for software in innermost_first for variables in software.ranks]
    # A rank that counts within a node is used only if no launcher gives the global one.
    return sorted(candidates, key=lambda variables: bool(variables.node))
