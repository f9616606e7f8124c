"""For `scripts/guest` only: the tests run as root and set limits, and trainwatch runs as an ordinary user."""

import os
import shutil
import tempfile
from pathlib import Path

import pytest
from support import TRAINWATCH, Lab, settings

AS_USER = ["setpriv", "--reuid", "1000", "--regid", "1000", "--clear-groups"]
# An emulated processor is slow, and its speed is uneven. The tests of slowdowns set their own baseline.
PRESET = [
    "--preset",
    "quick",
    *settings("sample_interval=0.5s", "stall.at_start=5min", "stall.after=20s", "speed.baseline=1h"),
]


class Guest(Lab):
    """A lab whose processes run as an ordinary user, in a cgroup of their own."""

    def __init__(self, folder):
        super().__init__(folder)
        self.env |= {"PYTHONPATH": os.environ["PYTHONPATH"], "HOME": str(folder)}
        # The limits are on the parent, as under Slurm and Kubernetes.
        self.cgroup = Path("/sys/fs/cgroup") / folder.name
        (self.cgroup / "step").mkdir(parents=True)
        self.limit("cgroup.subtree_control", "+memory +cpu +io +pids")

    def limit(self, name, value):
        (self.cgroup / name).write_text(str(value))

    def watching(self, command, *flags):
        return [*TRAINWATCH, "run", *PRESET, "--out", str(self.run_folder), *flags, "--", *command]

    def start(self, command, **options):
        def join():
            (self.cgroup / "step/cgroup.procs").write_text("0")

        return super().start([*AS_USER, *command], preexec_fn=join, **options)


@pytest.fixture
def lab(request):
    folder = Path(tempfile.mkdtemp())
    os.chown(folder, 1000, 1000)
    lab = Guest(folder)
    yield lab
    lab.close()
    shutil.copytree(folder, f"/out/{request.node.name}", copy_function=shutil.copyfile, dirs_exist_ok=True)
