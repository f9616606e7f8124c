"""Stores one amount for each process, compactly enough to keep hundreds of samples of every process."""

from array import array
from bisect import bisect_left
from collections.abc import Iterator, Mapping
from functools import lru_cache


class AmountsByPid(Mapping[int, float]):
    """A read-only mapping of 4 to 8 bytes for each process. Its amounts are float32, with about seven digits."""

    __slots__ = ("_amounts", "_pids")

    def __init__(self, amounts: Mapping[int, float]) -> None:
        self._pids = _in_order(tuple(amounts))
        self._amounts = array("f", [amounts[pid] for pid in self._pids])

    def __getitem__(self, pid: int) -> float:
        index = bisect_left(self._pids, pid)
        if index == len(self._pids) or self._pids[index] != pid:
            raise KeyError(pid)
        return self._amounts[index]

    def __iter__(self) -> Iterator[int]:
        return iter(self._pids)

    def __len__(self) -> int:
        return len(self._pids)


@lru_cache(maxsize=2)
def _in_order(pids: tuple[int, ...]) -> "array[int]":
    """The processes seldom change from one reading to the next, so many readings share one array."""
    return array("i", sorted(pids))
