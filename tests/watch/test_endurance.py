"""Whatever goes wrong around the watcher, the job keeps running, and its stall is still reported."""

import hashlib
import os
import random
import subprocess
import sys
import textwrap
from concurrent.futures import ThreadPoolExecutor

import pytest
from support import TRAINWATCH, incident_type, wait_until

from trainwatch.parse.redact import Redactor
from trainwatch.sensors.pyspy import DumpFailed, PySpy
from trainwatch.sensors.tree import Tree

HANGS_WHEN_TOLD = """
    for step in itertools.takewhile(lambda _: going(), itertools.count()):
        print("step", step, "loss", 0.5)
        time.sleep(0.05)
    input()
    print("finished")
"""
OWN_NAMESPACES = ["unshare", "--user", "--map-root-user", "--mount", "--pid", "--fork", "--mount-proc"]

# A FUSE mount that nobody serves: every call on it waits, as on a dead NFS server.
HANGING_MOUNT = """
import ctypes, os, subprocess, sys, time
def hang():
    options = b"fd=%d,rootmode=40000,user_id=0,group_id=0" % os.open("/dev/fuse", os.O_RDWR)
    if ctypes.CDLL(None).mount(b"hangs", b"run", b"fuse", 0, options):
        sys.exit("no FUSE here")
if sys.argv[1] == "from the start":
    hang()
watcher = subprocess.Popen(sys.argv[2:])
if sys.argv[1] == "later":
    while not os.path.exists("enough"):
        time.sleep(0.05)
    hang()
sys.exit(watcher.wait())
"""

JUMPING_CLOCK = """
#define _GNU_SOURCE
#include <stdio.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>
int clock_gettime(clockid_t clock, struct timespec *now) {
    long result = syscall(SYS_clock_gettime, clock, now), offset = 0;
    FILE *file = clock == CLOCK_REALTIME ? fopen(OFFSET, "r") : NULL;
    if (file && fscanf(file, "%ld", &offset) == 1) now->tv_sec += offset;
    if (file) fclose(file);
    return result;
}
"""


def in_own_namespaces(lab, *command):
    if lab.complete([*OWN_NAMESPACES, "true"]).returncode:
        pytest.skip("this machine allows no namespaces")
    return [*OWN_NAMESPACES, *command]


def stall_is_reported_and_job_finishes(lab, watcher):
    lab.say_enough()
    lab.wait_for("trainwatch: STALL")
    watcher.communicate(b"\n", timeout=60)
    return (watcher.returncode, lab.read("out.log").split()[-1]) == (0, "finished")


def test_an_incident_is_still_written_after_the_run_folder_is_deleted(lab):
    watcher = lab.watch(lab.script(HANGS_WHEN_TOLD))
    lab.let_watch_for(0.5)
    lab.run_folder.rename(lab.folder / "gone")
    lab.wait_for("warning: cannot write")
    assert stall_is_reported_and_job_finishes(lab, watcher)
    assert "job.py" in lab.cli("report", "run").stdout


@pytest.mark.parametrize("when", ["from the start", "later"])
@pytest.mark.slow
def test_a_stall_is_reported_although_the_run_folder_hangs(lab, when):
    lab.run_folder.mkdir()
    mounting = in_own_namespaces(lab, sys.executable, "-c", HANGING_MOUNT)
    if lab.complete([*mounting, "from the start", "true"]).returncode:
        pytest.skip("this machine allows no FUSE mount")
    watcher = lab.start([*mounting, when, *lab.watching(lab.script(HANGS_WHEN_TOLD))])
    lab.wait_for("step 20 ", "out.log")
    lab.say_enough()
    lab.wait_for("the file system does not answer")
    assert stall_is_reported_and_job_finishes(lab, watcher)


@pytest.mark.slow
def test_a_stall_is_reported_although_py_spy_hangs(lab):
    (lab.folder / "py-spy").write_text("#!/bin/sh\nexec sleep 1000\n")
    (lab.folder / "py-spy").chmod(0o755)
    with_it = "from trainwatch.sensors import programs; programs.find_py_spy = lambda: './py-spy'"
    start = [sys.executable, "-c", f"{with_it}; from trainwatch.__main__ import main; main()"]
    watcher = lab.start([*start, *lab.watching(lab.script(HANGS_WHEN_TOLD))[len(TRAINWATCH) :]])
    lab.let_watch_for(1)
    assert stall_is_reported_and_job_finishes(lab, watcher)
    assert "py-spy does not return" in " ".join(lab.incident()["unseen"])
    wait_until(lambda: not lab.processes(), lambda: [process.cmdline() for process in lab.processes()])


def test_a_py_spy_that_is_ended_with_the_watcher_is_not_tried_again(lab):
    (lab.folder / "py-spy").write_text(f"#!/bin/sh\necho $$ >> {lab.folder}/started\nexec sleep 1000\n")
    (lab.folder / "py-spy").chmod(0o755)
    spy = PySpy(str(lab.folder / "py-spy"))
    with ThreadPoolExecutor() as pool:
        dump = pool.submit(spy.dump, os.getpid())
        lab.wait_for("\n", "started")
        spy.close()
        assert isinstance(dump.exception(), DumpFailed)
    assert len(lab.read("started").split()) == 1


def test_a_jump_of_the_clock_is_no_stall_and_hides_none(lab):
    offset = lab.folder / "offset"
    build = ["gcc", "-shared", "-fPIC", f'-DOFFSET="{offset}"', "-o", "clock.so", "-xc", "-"]
    subprocess.run(build, input=JUMPING_CLOCK.encode(), cwd=lab.folder, check=True)
    watcher = lab.watch(lab.script(HANGS_WHEN_TOLD), env=lab.env | {"LD_PRELOAD": str(lab.folder / "clock.so")})
    for seconds in (0, 86400, -86400):
        offset.write_text(str(seconds))
        lab.let_watch_for(2)
    assert lab.incidents() == []
    assert stall_is_reported_and_job_finishes(lab, watcher)
    assert [incident_type(incident) for incident in lab.incidents()] == ["stall.waiting_for_input"]
    dates = [record.unix_time for record in lab.recorded(object) if hasattr(record, "unix_time")]
    assert max(dates) - min(dates) > 2 * 86000


def test_a_process_that_reuses_the_pid_of_a_dead_child_is_not_stopped_with_the_job(lab):
    job = lab.script("""
        child = subprocess.Popen(["sleep", "1000"])
        train(40)
        with open("child", "w") as file:
            file.write(str(child.pid))
        while going():
            time.sleep(0.01)
        child.kill(); child.wait(); train(); threading.Event().wait()
    """)
    (lab.folder / "around.py").write_text(
        textwrap.dedent("""
            import os, pathlib, psutil, subprocess, sys, time
            watcher, noted = subprocess.Popen(sys.argv[1:]), pathlib.Path("child")
            while not (noted.exists() and noted.read_text()):
                time.sleep(0.01)
            pid = int(noted.read_text())
            # Frozen meanwhile, so that it never sees the pid vacant.
            (analyser,) = [process for process in psutil.process_iter() if "trainwatch-analyser" in process.cmdline()]
            analyser.suspend()
            pathlib.Path("enough").touch()
            while psutil.pid_exists(pid):
                time.sleep(0.01)
            pathlib.Path("/proc/sys/kernel/ns_last_pid").write_text(str(pid - 1))
            stranger = subprocess.Popen(["sleep", "1000"])
            analyser.resume()
            print("result", watcher.wait(), stranger.pid == pid, stranger.poll())
        """)
    )
    done = lab.complete(in_own_namespaces(lab, sys.executable, "around.py", *lab.watching(job, "--on", "stall=stop")))
    assert done.stdout.splitlines()[-1] == b"result 124 True None", done.stderr


def test_thousands_of_short_lived_children_leak_no_descriptors_and_hide_no_stall(lab):
    job = lab.script("""
        for step in range(300):
            for child in [subprocess.Popen(["sleep", "0.01"]) for _ in range(10)]:
                child.wait()
            print("step", step, "loss", 0.5, flush=True)
        subprocess.run([sys.executable, "-c", "input()"])
        print("finished")
    """)
    watcher = lab.watch(job)
    lab.wait_for("step 299 ", "out.log")
    assert lab.helper("trainwatch-analyser").num_fds() < 32
    assert stall_is_reported_and_job_finishes(lab, watcher)
    assert [(incident_type(incident), incident["culprit"]["role"]) for incident in lab.incidents()] == [
        ("stall.waiting_for_input", "child")
    ]


def test_a_flood_of_binary_output_passes_unchanged(lab):
    job = lab.script("""
        train()
        noise = random.Random(1).randbytes(10**6)
        for _ in range(300):
            sys.stdout.buffer.write(noise)
        sys.stdout.flush()
        threading.Event().wait()
    """)
    watcher, noise = lab.watch(job, stdout=subprocess.PIPE), hashlib.md5(random.Random(1).randbytes(10**6)).digest()
    assert [watcher.stdout.readline()[:6] for _ in range(5)][-1] == b"step 5"
    assert all(hashlib.md5(watcher.stdout.read(10**6)).digest() == noise for _ in range(300))
    assert incident_type(lab.incident()) == "stall.deadlock"
    assert lab.helper("trainwatch-analyser").memory_info().rss < 100 * 10**6
    assert lab.cli("report", "run").returncode == 0


def test_a_crash_right_after_a_flood_is_explained(lab):
    job = lab.script("""
        for _ in range(100):
            print(("x" * 99 + "\\n") * 1000)
        1 / 0  # here
    """)
    lab.watch(job, "--set", "sample_interval=1min", stdout=subprocess.PIPE, stderr=subprocess.STDOUT).communicate()
    assert (lab.incident()["cause"], lab.incident()["culprit"]["line"]) == ("exception", lab.line_marked())


def test_a_child_of_any_thread_is_found_among_the_machines_other_new_processes(lab):
    job = lab.script("""
        for _ in range(40):
            threading.Thread(target=time.sleep, args=[1000], daemon=True).start()
        print("ready")
        while going():
            time.sleep(0.01)
        threading.Thread(target=subprocess.run, args=[["sleep", "1000"]]).start()
    """)
    process = lab.start(job, env=lab.env | {"PYTHONUNBUFFERED": "1"})
    lab.wait_for("ready", "out.log")
    tree = Tree(process.pid, Redactor())
    assert len(tree.sample().processes) == 1
    lab.start(["sleep", "999"])
    lab.say_enough()
    wait_until(lambda: [running for running in lab.processes() if running.cmdline() == ["sleep", "1000"]])
    assert [described.command for described in tree.sample().described] == [("sleep", "1000")]
