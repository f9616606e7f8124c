"""Works out what only all ranks together can show. It reads digests, so one node and many are treated alike.

merger      decides which watcher merges the digests, and which watchers have stopped responding
merge       combines the digests into one overview, with the help of `roster` and `mismatch`
waiting     explains an overview in which the ranks only wait
lost_node   decides whether a node that stopped responding is why the job stopped
dedupe      decides whether the incidents of two watchers have the same root cause
"""
