"""Whether the machine has what a training job needs."""

import os
import resource
import tempfile

from trainwatch.history.gauges import SHM, limit_name
from trainwatch.model import words
from trainwatch.model.checkup import Check
from trainwatch.sensors import procfs
from trainwatch.sensors.cgroups import Cgroups
from trainwatch.sensors.usage import machine_headroom

LEAST_SHM_BYTES = 10**9
LEAST_DISK_BYTES = 5 * 10**9
LEAST_INODES = 10_000
LEAST_MEMORY_SHARE = 0.1
LEAST_FILES, AMPLE_FILES = 1024, 4096
LEAST_TASKS = 512


def memory() -> list[Check]:
    room, unseen = Cgroups(os.getpid()).headroom(machine_headroom(procfs.read("meminfo")))
    checks = [Check("memory", "note", f"cannot see {each}") for each in unseen]
    if room:
        text = f"{words.size(room.room_bytes)} of {limit_name(room)} is free"
        is_short = room.room_bytes < LEAST_MEMORY_SHARE * room.limit_bytes
        checks.append(_judged("memory", text, is_short, "See what holds it: top -o RES; df -h -t tmpfs"))
    return checks


def disks() -> list[Check]:
    checks, seen = [], set()
    for path in (SHM, os.getcwd(), tempfile.gettempdir()):
        if not os.path.isdir(path):
            checks.append(
                Check(path, "problem", "missing, and DataLoader workers need it", f"mount -t tmpfs shm {path}")
            )
        elif (device := os.stat(path).st_dev) not in seen:
            seen.add(device)
            checks.append(_room_in(path))
    return checks


def _room_in(path: str) -> Check:
    status = os.statvfs(path)
    free, total = status.f_bavail * status.f_frsize, status.f_blocks * status.f_frsize
    text = f"{path} has {words.size(free)} of {words.size(total)} free"
    if status.f_files and status.f_favail < min(LEAST_INODES, status.f_files / 10):
        return Check(
            "disk",
            "problem",
            f"{text}, but only {status.f_favail} inodes",
            f"Delete small files: du -x --inodes {path}",
        )
    if path != SHM:
        return _judged(
            "disk", text, free < LEAST_DISK_BYTES, f"Make room (du -x {path}), or write checkpoints elsewhere"
        )
    in_container = (
        os.path.exists("/.dockerenv") or os.path.exists("/run/.containerenv") or "KUBERNETES_PORT" in os.environ
    )
    enlarge = (
        "Start the container with --shm-size=8g, or a memory-backed emptyDir"
        if in_container
        else f"sudo mount -o remount,size=8G {SHM}"
    )
    fix = enlarge if total < 2 * LEAST_SHM_BYTES else f"Delete what earlier jobs left: ls -lS {SHM}"
    return _judged("shm", text, free < LEAST_SHM_BYTES, fix)


def limits() -> list[Check]:
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    fix = (
        f"ulimit -n {min(hard, 65536)}"
        if hard > soft
        else "Raise nofile in /etc/security/limits.conf, or with docker's --ulimit"
    )
    files = _judged("limits", f"{soft} open files", soft < LEAST_FILES, fix)
    if LEAST_FILES <= soft < AMPLE_FILES:
        files = Check("limits", "note", f"{soft} open files, which many DataLoader workers can use up", fix)
    left = {"ulimit -u": procfs.limit(os.getpid(), b"processes") if os.geteuid() else None}
    left["the cgroup's pids.max (docker's --pids-limit)"] = Cgroups(os.getpid()).tasks_left()
    low = [(name, count) for name, count in left.items() if count is not None and count < LEAST_TASKS]
    return [
        files,
        *(Check("limits", "problem", f"only {count} threads and processes", f"Raise {name}") for name, count in low),
    ]


def cpu() -> list[Check]:
    cores, (quota, _) = len(os.sched_getaffinity(0)), Cgroups(os.getpid()).cpu_quota()
    if quota is None or quota >= cores:
        return [Check("CPU", "ok", f"{words.count(cores, 'core')}, and no quota below that")]
    allowed, threads = max(1, int(quota)), os.environ.get("OMP_NUM_THREADS", "")
    text = f"{words.count(cores, 'core')} are visible, but the quota is {quota:.3g}"
    fix = f"Libraries start a thread for each visible core: export OMP_NUM_THREADS={allowed}"
    return [_judged("CPU", text, not (threads.isdigit() and int(threads) <= allowed), fix)]


def _judged(topic: str, text: str, is_problem: bool, fix: str) -> Check:
    return Check(topic, "problem", text, fix) if is_problem else Check(topic, "ok", text)
