"""Looks up the host and the pid of each rank."""

from collections.abc import Collection, Iterable

from trainwatch.model import words
from trainwatch.model.peers import Digest, RankSet

HOSTS_NAMED = 4  # More host names would not fit in a line of evidence.


class Roster:
    """Knows which watcher has each rank. If several digests list a rank, the last one counts."""

    def __init__(self, digests: Iterable[Digest]) -> None:
        self.digest_of = {rank: digest for digest in digests for rank in digest.pids}

    def rank_set(self, ranks: Collection[int]) -> RankSet:
        """Returns a short description of the ranks, of which there must be at least one."""
        ordered = sorted(ranks)
        first = ordered[0]
        hosts = list(dict.fromkeys(self.digest_of[rank].host for rank in ordered if rank in self.digest_of))
        digest = self.digest_of.get(first)
        return RankSet(
            ranks=words.spans(ordered),
            count=len(ordered),
            first=first,
            hosts=words.listed(hosts, HOSTS_NAMED),
            host=digest.host if digest else "",
            pid=digest.pids[first] if digest else None,
        )
