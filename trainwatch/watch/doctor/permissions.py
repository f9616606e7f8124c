"""What trainwatch can see here."""

import os
import subprocess
import sys

from trainwatch.model.checkup import Check
from trainwatch.sensors import procfs, programs, ptrace, pyspy
from trainwatch.sensors.cgroups import Cgroups

# It grants what the probe grants, if it is given a pid.
_SUBJECT = """
import ctypes, sys
for pid in sys.argv[1:]:
    ctypes.CDLL(None).prctl(0x59616D61, *map(ctypes.c_ulong, (int(pid), 0, 0, 0)))
print(flush=True)
sys.stdin.read()
"""


def stacks() -> list[Check]:
    path = programs.find_py_spy()
    if path is None:
        return [
            Check(
                "py-spy",
                "problem",
                "not found, so verdicts have no lines",
                "Install it beside trainwatch: pip install py-spy",
            )
        ]
    scope = procfs.read("sys/kernel/yama/ptrace_scope").decode().strip()
    yama = f"Yama's scope is {scope}" if scope else "no Yama"
    checks = [Check("py-spy", "ok", path)]
    for command, arguments in [("run", [str(os.getpid())]), ("attach", [])]:
        pipe = subprocess.PIPE
        with subprocess.Popen(
            [sys.executable, "-I", "-S", "-c", _SUBJECT, *arguments], stdin=pipe, stdout=pipe
        ) as subject:
            assert subject.stdout
            subject.stdout.readline()
            try:
                pyspy.PySpy(path).dump(subject.pid)
                checks.append(Check("stacks", "ok", f"a real dump works as under `{command}` ({yama})"))
            except pyspy.DumpFailed as failure:
                fix = ptrace.fix_for_denial(subject.pid, command == "attach") if failure.denied else "Upgrade py-spy"
                text = f"none under `{command}`: {'permission denied' if failure.denied else failure} ({yama})"
                checks.append(
                    Check(
                        "stacks", "problem" if command == "run" else "note", text, fix.replace(str(subject.pid), "PID")
                    )
                )
    return checks


def cgroups() -> list[Check]:
    groups = Cgroups(os.getpid())
    fix = "Mount the cgroup file system at /sys/fs/cgroup; read-only will do"
    checks = [Check("cgroups", "note", f"cannot see {each}", fix) for each in groups.unseen]
    if groups.memory:
        kills = "counted" if groups.oom_kills() is not None else "counted only for the whole machine"
        checks.append(Check("cgroups", "ok", f"version {2 - groups.memory[0].is_v1}; out-of-memory kills are {kills}"))
    if not procfs.read("pressure/memory"):
        checks.append(
            Check("pressure", "note", "the kernel gives no figures, so thrashing is not seen", "Boot with psi=1")
        )
    return checks
