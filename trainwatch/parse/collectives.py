"""Which frames and source lines mean a wait for other ranks. Stalls and profiles both go by this."""

import re
from collections.abc import Sequence

from trainwatch.model.stacks import Frame

_COMMUNICATES = re.compile(r"/distributed_c10d\.py$|/deepspeed/comm/|/horovod/|/mpi4py/")
# A distributed checkpoint writes files, and where it waits for other ranks it does so through the functions above.
_WRAPS_A_MODEL = re.compile(r"/torch/distributed/(?!elastic|launch|run|checkpoint)|/nn/parallel/distributed\.py$")
# Bindings such as mpi4py's have no Python frames, so only the caller's line shows the call.
_NAMES_A_COLLECTIVE = re.compile(
    r"(?i)\b\w*?(all_?reduce|all_?gather|all_?to_?all|reduce_?scatter|barrier|broadcast(?!_t|_arr|_sh)|bcast)\w*\("
)


def is_in_collective(frames: Sequence[Frame]) -> bool:
    """Only the innermost frame tells: the whole of a model's forward pass runs below DDP's or FSDP's."""
    return is_in_plain_collective(frames) or bool(frames and _WRAPS_A_MODEL.search(frames[-1].file))


def is_in_plain_collective(frames: Sequence[Frame]) -> bool:
    """Whether it is in a function that does nothing but communicate."""
    return bool(frames and _COMMUNICATES.search(frames[-1].file))


def collective_named_in(source: str) -> str | None:
    named = _NAMES_A_COLLECTIVE.search(source)
    return named[1].lower() if named else None
