"""Many digests to one overview, in time and memory that grow linearly with their number."""

import heapq
from collections.abc import Mapping, Sequence
from statistics import median

from trainwatch.cluster.mismatch import find_mismatch
from trainwatch.cluster.roster import Roster
from trainwatch.model.peers import Calls, Digest, Overview, RankGroup, RankState, RankTiming, Silence, Straggling

RANK_GROUPS_KEPT = 24
SILENCES_KEPT = 32


def merge(digests: Mapping[str, Digest], silent_s: Mapping[str, float] | None = None) -> Overview:
    """By each watcher's name. `silent_s` has those whose digest no longer changes."""
    silent_s = {name: seconds for name, seconds in (silent_s or {}).items() if not digests[name].has_ended}
    running = {name: each for name, each in digests.items() if name not in silent_s and not each.has_ended}
    # An elastic job may have given the ranks of a lost node to another.
    roster = Roster([*digests.values(), *running.values()])
    overview = Overview(max((each.world for each in (running or digests).values()), default=0), len(running))
    quiet = ((name, each.quiet_s) for name, each in running.items() if each.world)
    overview.liveliest = heapq.nsmallest(2, quiet, key=lambda each: each[1])
    overview.is_training = any(each.is_training for each in running.values())
    rank_states: dict[int, RankState] = {}
    silent: list[str] = []
    silent_on: dict[str, list[int]] = {}
    for name, digest in digests.items():
        own = [rank for rank in digest.pids if roster.digest_of[rank] is digest and rank < overview.world]
        if digest.has_ended:
            overview.gone += bool(own) and digest.is_gone
            rank_states |= dict.fromkeys(own, RankState("ended"))
        elif name not in silent_s:
            rank_states |= {rank: rank_state for rank_state, ranks in digest.rank_states for rank in ranks}
        elif own:
            silent_on.setdefault(digest.host, []).extend(own)
            silent.append(name)
    heard_on = {each.host for name, each in digests.items() if name not in silent_s}
    for name in silent[:SILENCES_KEPT]:
        host = digests[name].host
        rank_set = roster.rank_set(silent_on[host])
        overview.silent.append(Silence(name, rank_set, round(silent_s[name], 1), host not in heard_on))
    if rank_states:
        overview.rank_groups = _gather(rank_states, roster)
    if unseen := [rank for rank in range(overview.world) if rank not in rank_states]:
        overview.unseen = roster.rank_set(unseen)
    elif rank_states and all(each.is_waiting for each in rank_states.values()):
        calls: dict[Calls, list[int]] = {}
        for each, ranks in (pair for digest in running.values() for pair in digest.calls):
            calls.setdefault(each, []).extend(ranks)
        overview.mismatch = find_mismatch(rank_states, calls, roster)
    overview.straggling = _straggling([pace for each in running.values() for pace in each.timings])
    return overview


def _gather(rank_states: Mapping[int, RankState], roster: Roster) -> list[RankGroup]:
    together: dict[tuple[object, ...], list[int]] = {}
    for rank, rank_state in rank_states.items():
        together.setdefault((rank_state.state, rank_state.operation, rank_state.path), []).append(rank)
    # Where there are too many, those that do not wait are the ones to keep.
    kept = sorted(together.values(), key=lambda ranks: (rank_states[ranks[0]].is_waiting, -len(ranks)))[
        :RANK_GROUPS_KEPT
    ]
    rank_groups = [RankGroup(roster.rank_set(ranks), rank_states[min(ranks)]) for ranks in kept]
    return sorted(rank_groups, key=lambda each: (-each.rank_set.count, each.rank_set.first))


def _straggling(timings: Sequence[RankTiming]) -> Straggling | None:
    if not timings:
        return None
    straggling = Straggling(len(timings))
    waits = sorted((each.wait_s, each.rank) for each in timings if each.wait_s is not None)
    if len(waits) > 1:
        straggling.least_wait_s, straggling.waits_least = waits[0]
        straggling.usual_wait_s = median(wait_s for wait_s, _ in waits[1:])
    impaired = [each for each in timings if each.is_impaired]
    if 0 < len(impaired) <= len(timings) / 2:
        straggling.impaired = min(impaired, key=lambda each: (each.wait_s or 0.0, each.rank)).rank
    return straggling
