"""Where each rank runs."""

from collections.abc import Collection, Iterable

from trainwatch.model import words
from trainwatch.model.peers import Digest, RankSet

HOSTS_NAMED = 4


class Roster:
    def __init__(self, digests: Iterable[Digest]) -> None:
        self.digest_of = {rank: each for each in digests for rank in each.pids}

    def rank_set(self, ranks: Collection[int]) -> RankSet:
        ordered = sorted(ranks)
        hosts = list(dict.fromkeys(self.digest_of[rank].host for rank in ordered if rank in self.digest_of))
        own = self.digest_of.get(ordered[0])
        host, pid = (own.host, own.pids[ordered[0]]) if own else ("", None)
        return RankSet(words.spans(ordered), len(ordered), ordered[0], words.listed(hosts, HOSTS_NAMED), host, pid)
