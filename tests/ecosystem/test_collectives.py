"""Stalls and profiles agree on what is a wait for other ranks."""

import pytest

from trainwatch.ecosystem.frames import is_in_collective
from trainwatch.model.stacks import Frame
from trainwatch.parse.profile import hotspots_in

SITE = "/env/lib/python3.11/site-packages"
DDP = f"{SITE}/torch/nn/parallel/distributed.py"
CHECKPOINT = f"{SITE}/torch/distributed/checkpoint/filesystem.py"


@pytest.mark.parametrize(
    ("files", "activity"),
    [
        ([f"{SITE}/deepspeed/comm/torch.py"], "collective"),
        ([f"{SITE}/horovod/torch/mpi_ops.py"], "collective"),
        ([DDP], "collective"),
        ([CHECKPOINT, f"{SITE}/torch/distributed/distributed_c10d.py"], "collective"),
        ([CHECKPOINT], "saving"),
        ([DDP, "/job/model.py"], ""),
        ([f"{SITE}/torch/distributed/fsdp/wrap.py", "/job/model.py"], ""),
    ],
)
def test_a_stack_means_the_same_in_a_look_and_in_a_profile(files, activity):
    frames = [Frame("/job/train.py", "<module>", 1), *(Frame(file, "call", 1) for file in files)]
    (hotspot,) = hotspots_in(";".join(f"{frame.function} ({frame.file}:1)" for frame in frames) + " 100", "/job")
    assert (hotspot.activity, is_in_collective(frames)) == (activity, activity == "collective")
