"""Which rank a process is, and which collectives it has called. probe/trainwatch_ranks.py has the table's layout."""

import os
import re
import struct
import time
from collections.abc import Iterable, Mapping

import msgspec

from trainwatch.model.peers import Calls
from trainwatch.model.records import Collectives, ProcessInfo, Ranks
from trainwatch.sensors import procfs

ANSWER_WITHIN_S = 3.0
MAX_RANKS = 1 << 20

_REQUEST_AT = 1 << 18
_RANKS_AT = _REQUEST_AT + (1 << 12)
_ANSWERS_AT = 1 << 20
_ANSWER_BYTES = 1 << 14
_THREE = struct.Struct("qqq")
_VARIABLES = [("RANK", "WORLD_SIZE"), ("OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE"), ("PMI_RANK", "PMI_SIZE")]
_TALKS_TO_RANKS = re.compile(r"gloo|nccl|NCCL")


class RankTable:
    def __init__(self, fd: int, may_read_collectives: bool) -> None:
        self._fd, self._serial = fd, 0
        self._known: set[tuple[int, int]] = set()
        if not may_read_collectives:
            os.pwrite(fd, struct.pack("q", -1), _REQUEST_AT)

    def read(self, processes: Iterable[ProcessInfo]) -> Ranks | None:
        candidates = {
            (each.pid, each.start_ticks) for each in processes if each.python and each.name != "pt_data_worker"
        }
        self._known &= candidates
        joined = {}
        for pid, start_ticks in candidates - self._known:
            owner, rank, world = self._three(_RANKS_AT + pid % 4096 * _THREE.size)
            if owner == pid and 0 <= rank < world and 1 < world <= MAX_RANKS:
                joined[pid] = (rank, world)
                self._known.add((pid, start_ticks))
        return Ranks(joined) if joined else None

    def collectives(self, ranks: Mapping[int, int]) -> Collectives:
        self._serial += 1
        os.pwrite(self._fd, struct.pack("q", self._serial), _REQUEST_AT)
        answers, deadline = Collectives({}), time.monotonic() + ANSWER_WITHIN_S
        while len(answers.calls) < len(ranks) and time.monotonic() < deadline:
            time.sleep(0.1)
            for pid in ranks.keys() - answers.calls.keys():
                at = _ANSWERS_AT + ranks[pid] % 64 * _ANSWER_BYTES
                owner, serial, length = self._three(at)
                if (owner, serial) == (pid, self._serial):
                    text = os.pread(self._fd, min(length, _ANSWER_BYTES), at + _THREE.size)
                    answers.calls[pid] = msgspec.json.decode(text, type=list[Calls])
        return answers

    def _three(self, at: int) -> tuple[int, ...]:
        return _THREE.unpack(os.pread(self._fd, _THREE.size, at).ljust(_THREE.size, b"\0"))


def rank_by_launcher(environment: Mapping[str, str]) -> tuple[int, int] | None:
    """The rank, and the number of ranks."""
    # Lightning gives only the local rank, which on the first node is the global one.
    on_first_node = [("LOCAL_RANK", "WORLD_SIZE")] if environment.get("NODE_RANK", "0") == "0" else []
    return next(filter(None, (_numbers(environment, *names) for names in _VARIABLES + on_first_node)), None)


def rank_of_task(process: ProcessInfo) -> tuple[int, int] | None:
    """Slurm's tasks may be a sweep of separate jobs, so one counts as a rank only once it talks to others."""
    pid = process.pid
    if any("multiprocessing" in word for word in process.command):
        return None
    threads = (
        procfs.read(f"{pid}/task/{tid}/comm").decode(errors="replace") for tid in procfs.numbers_in(f"{pid}/task")
    )
    if not any(map(_TALKS_TO_RANKS.search, threads)):
        return None
    return _numbers(procfs.environment_of(pid), "SLURM_PROCID", "SLURM_NTASKS")


def _numbers(environment: Mapping[str, str], rank_name: str, world_name: str) -> tuple[int, int] | None:
    rank, world = (environment.get(name, "") for name in (rank_name, world_name))
    if re.fullmatch(r"[0-9]{1,7} [0-9]{1,7}", f"{rank} {world}") and max(1, int(rank)) < int(world) <= MAX_RANKS:
        return int(rank), int(world)
    return None
