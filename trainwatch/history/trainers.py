"""Works out which of the job's processes run the training loop."""

from __future__ import annotations

from typing import TYPE_CHECKING, NamedTuple

from trainwatch.parse import commands, roles

if TYPE_CHECKING:
    from trainwatch.history.processes import Process, Processes


class Trainers(NamedTuple):
    processes: list[Process]
    is_picked_by_cpu: bool = False  # Nothing else tells several Pythons apart, so the next sample may give another.


def find_trainers(tree: Processes) -> Trainers:
    """Goes by optimizer steps, then by ranks, and otherwise guesses from the process tree."""
    stepping = [process for process in tree.live.values() if process.steps and not process.loader_worker]
    if stepping and all(process.own_rank is None for process in stepping):
        return Trainers(stepping)
    pythons = [process for process in tree.live.values() if may_be_trainer(process)]
    if ranks := _find_ranks(tree, pythons):
        return Trainers([*ranks, *(process for process in stepping if tree.rank(process) is None)])
    # Whatever has started a notebook's kernel only waits for it.
    if kernels := [process for process in pythons if roles.is_kernel(process.info.command)]:
        return Trainers(topmost(tree, kernels))
    highest = topmost(tree, [process for process in pythons if process.info.framework] or pythons)
    if not highest:
        return Trainers([tree.live[tree.root]] if tree.root in tree.live else [])
    if highest[0].info.framework:
        return Trainers(highest)
    return Trainers([max(highest, key=lambda process: process.usage.cpu_s)], is_picked_by_cpu=len(highest) > 1)


def topmost(tree: Processes, processes: list[Process]) -> list[Process]:
    """Returns those of the processes that do not descend from another of them."""
    pids = {process.pid for process in processes}
    return [process for process in processes if not any(above.pid in pids for above in tree.ancestors(process))]


def _find_ranks(tree: Processes, pythons: list[Process]) -> list[Process]:
    """Returns, for each rank, the process that is most likely to be it."""
    _mark_parent_as_rank_0(pythons)
    candidates = [process for process in pythons if process.own_rank is not None]
    proven = [process for process in candidates if process.joined or process.spawned_rank is not None]
    launcher_pids = {above.pid for process in proven for above in tree.ancestors(process)}
    launcher_pids -= {process.pid for process in proven}
    # The most likely process of each rank comes last, and so replaces the others.
    by_rank = {
        tree.rank(process): process
        for process in sorted(candidates, key=_likelihood_of_being_rank)
        if process.pid not in launcher_pids
    }
    return sorted(by_rank.values(), key=lambda process: tree.rank(process) or 0)


def may_be_trainer(process: Process) -> bool:
    if not process.info.python or process.loader_worker or process.launcher:
        return False
    if process.left_behind and not (process.steps or process.joined):
        return False
    return not (roles.is_launcher(process.info.command) or roles.is_sidecar(process.info.command))


def _likelihood_of_being_rank(process: Process) -> tuple[int, ...]:
    """Returns a key that is larger for a more likely process. In a tie the oldest wins, since the others inherited."""
    info = process.info
    return bool(process.joined), bool(process.steps), bool(info.framework), -info.start_ticks, -info.pid


def _mark_parent_as_rank_0(pythons: list[Process]) -> None:
    """Finds a rank 0 that has no rank variables, because it started the other ranks itself, as Lightning's does."""
    ranks = [process for process in pythons if process.own_rank is not None]
    if any(process.own_rank == 0 for process in ranks):
        return
    for parent in pythons:
        if any(_has_started_rank_1(parent, child) for child in ranks):
            parent.spawned_rank = 0
            return


def _has_started_rank_1(parent: Process, child: Process) -> bool:
    # On a later node the first child has a higher rank, and its parent is only a launcher.
    if child.own_rank != 1 or parent.own_rank is not None or not parent.info.framework:
        return False
    is_plain_child = child.parent == parent.pid and not (child.info.forked or child.joined or child.spawned_rank)
    return is_plain_child and commands.script(parent.info.command) == commands.script(child.info.command)
