"""What only all ranks together can show. It works on digests, so one machine and many are judged alike.

`merge` makes the overview, with `mismatch` for ranks in different collectives. `waiting` says what an overview means,
and `sameness` which of several watchers' incidents have one root cause.
"""
