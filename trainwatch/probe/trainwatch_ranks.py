"""The probe's part for a process that has joined a process group. The syntax is that of Python 3.6.

In the shared table, from 256 kB on: the serial number of the watcher's request for the flight recorder, -1 for never;
4096 slots of pid, rank and number of ranks; and from 1 MB on, 64 answers of pid, serial number, length and text.
"""

import _thread
import json
import mmap
import signal
import struct
import sys

MYPY = False
if MYPY:
    from typing import Any  # noqa: F401

    probe = None  # type: Any

_REQUEST_AT = 1 << 18
_RANKS_AT = _REQUEST_AT + (1 << 12)
_ANSWERS_AT = 1 << 20
_ANSWER_BYTES = 1 << 14
_THREE = struct.Struct("qqq")
_LISTEN_EVERY_S = 0.5
_MOST_NAMES = 200
_SAME_SIZE_ON_ALL = ("all_reduce", "broadcast", "reduce")

_listening_in = []  # type: Any


def joined(c10d, group):
    # type: (Any, Any) -> None
    pid, table = probe.real.getpid(), probe.open_table()
    try:
        probe.real.pwrite(table, _THREE.pack(pid, group.rank(), group.size()), _RANKS_AT + pid % 4096 * _THREE.size)
        # NCCL's recorder asks CUDA about each call, which can take memory on card 0, or hang with the GIL held.
        backends = str(getattr(c10d._world, "pg_backend_config", {}).get(group)) if hasattr(c10d, "_world") else ""
        dump = getattr(sys.modules["torch"]._C._distributed_c10d, "_dump_fr_trace_json", None)
        if dump and "gloo" in backends and "nccl" not in backends and group.size() > 1 and pid not in _listening_in:
            request = memoryview(mmap.mmap(table, _RANKS_AT))[_REQUEST_AT:].cast("q")
            if request[0] >= 0:
                _listening_in.append(pid)
                _thread.start_new_thread(_listen, (request, group.rank(), dump))
    finally:
        probe.real.close(table)


def _listen(request, rank, dump):
    # type: (Any, int, Any) -> None
    """On a thread of its own, since the rank's is in the collective. It is asked only while that stands still."""
    try:
        signal.pthread_sigmask(signal.SIG_BLOCK, range(1, 32))
        answered = request[0]
        while request[0] >= 0:
            if request[0] != answered:
                answered = request[0]
                text = json.dumps(_calls(json.loads(dump(True, False))["entries"])).encode()
                at, table = _ANSWERS_AT + rank % 64 * _ANSWER_BYTES, probe.open_table()
                try:
                    if len(text) <= _ANSWER_BYTES - _THREE.size:
                        probe.real.pwrite(table, text, at + _THREE.size)
                        probe.real.pwrite(table, _THREE.pack(probe.real.getpid(), answered, len(text)), at)
                finally:
                    probe.real.close(table)
            probe.real.sleep(_LISTEN_EVERY_S)
    except Exception:
        pass


def _calls(entries):
    # type: (Any) -> Any
    """For each group, its latest unbroken run of calls, as model/peers.py has it."""
    groups = {}  # type: Any
    for entry in entries:
        if entry["is_p2p"]:
            continue
        group, number = entry["process_group"][0], entry["collective_seq_id"]
        name = entry["profiling_name"].partition(":")[2]
        if name in _SAME_SIZE_ON_ALL and entry["input_sizes"]:
            name += " of " + ("x".join(map(str, entry["input_sizes"][0])) or "1")
        if group not in groups or groups[group][0] + len(groups[group][2]) != number:
            groups[group] = (number, {}, [])
        _, names, order = groups[group]
        if len(names) >= _MOST_NAMES and name not in names:
            del groups[group]
        else:
            order.append(chr(ord("0") + names.setdefault(name, len(names))))
    return [[group, first, list(names), "".join(order)] for group, (first, names, order) in groups.items()]
