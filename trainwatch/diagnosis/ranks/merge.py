"""Many digests to one overview, in time and memory that grow linearly with their number."""

import heapq
from collections.abc import Mapping, Sequence
from statistics import median

from trainwatch.diagnosis.ranks.mismatch import find_mismatch
from trainwatch.diagnosis.ranks.roster import Roster
from trainwatch.model.peers import Calls, Digest, Gathering, Overview, RankPace, Silence, Stand, Straggling

GATHERINGS_KEPT = 24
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
    stands: dict[int, Stand] = {}
    silent: list[str] = []
    silent_on: dict[str, list[int]] = {}
    for name, digest in digests.items():
        own = [rank for rank in digest.pids if roster.digest_of[rank] is digest and rank < overview.world]
        if digest.has_ended:
            overview.gone += bool(own) and digest.is_gone
            stands |= dict.fromkeys(own, Stand("ended"))
        elif name not in silent_s:
            stands |= {rank: stand for stand, ranks in digest.stands for rank in ranks}
        elif own:
            silent_on.setdefault(digest.host, []).extend(own)
            silent.append(name)
    heard_on = {each.host for name, each in digests.items() if name not in silent_s}
    for name in silent[:SILENCES_KEPT]:
        host = digests[name].host
        party = roster.party(silent_on[host])
        overview.silent.append(Silence(name, party, round(silent_s[name], 1), host not in heard_on))
    if stands:
        overview.gatherings = _gather(stands, roster)
    if unseen := [rank for rank in range(overview.world) if rank not in stands]:
        overview.unseen = roster.party(unseen)
    elif stands and all(each.is_waiting for each in stands.values()):
        calls: dict[Calls, list[int]] = {}
        for each, ranks in (pair for digest in running.values() for pair in digest.calls):
            calls.setdefault(each, []).extend(ranks)
        overview.mismatch = find_mismatch(stands, calls, roster)
    overview.straggling = _straggling([pace for each in running.values() for pace in each.paces])
    return overview


def _gather(stands: Mapping[int, Stand], roster: Roster) -> list[Gathering]:
    together: dict[tuple[object, ...], list[int]] = {}
    for rank, stand in stands.items():
        together.setdefault((stand.state, stand.operation, stand.path), []).append(rank)
    # Where there are too many, those that do not wait are the ones to keep.
    kept = sorted(together.values(), key=lambda ranks: (stands[ranks[0]].is_waiting, -len(ranks)))[:GATHERINGS_KEPT]
    gatherings = [Gathering(roster.party(ranks), stands[min(ranks)]) for ranks in kept]
    return sorted(gatherings, key=lambda each: (-each.party.count, each.party.first))


def _straggling(paces: Sequence[RankPace]) -> Straggling | None:
    if not paces:
        return None
    straggling = Straggling(len(paces))
    waits = sorted((each.wait_s, each.rank) for each in paces if each.wait_s is not None)
    if len(waits) > 1:
        straggling.least_wait_s, straggling.waits_least = waits[0]
        straggling.usual_wait_s = median(wait_s for wait_s, _ in waits[1:])
    impaired = [each for each in paces if each.is_impaired]
    if 0 < len(impaired) <= len(paces) / 2:
        straggling.impaired = min(impaired, key=lambda each: (each.wait_s or 0.0, each.rank)).rank
    return straggling
