"""`trainwatch profile`, on real jobs."""

import json
import os
import signal
import sys
from xml.etree import ElementTree

import psutil
import pytest
from support import TRAINWATCH, assert_one_line, is_alive, settings, wait_until

BRIEFLY = ("--seconds", "4")
WITH_WORKERS = """
    def decode():
        while going():
            time.sleep(0.05)  # decodes \x1b[31m

    def upload():
        while going():
            time.sleep(0.05)

    fork = mp.get_context("fork")
    for target in (decode, decode, upload):
        fork.Process(target=target).start()
    print("ready", flush=True)
    while going():
        time.sleep(0.05)  # here
"""
RANKS = """
    import torch, torch._dynamo
    import torch.distributed as dist

    def augment(batch):
        if dist.get_rank() == 1:
            time.sleep(0.3)  # here
        return batch

    def main(rank):
        dist.init_process_group("gloo", init_method="file://" + os.path.abspath("group"), rank=rank, world_size=2)
        model = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(4, 1))
        optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
        for step in itertools.count():
            model(augment(torch.ones(2, 4))).sum().backward()
            optimizer.step(); optimizer.zero_grad()
            print("step", step, flush=True)

    torch.multiprocessing.start_processes(main, nprocs=2, start_method="fork")
"""
LOADING = """
    import threading, torch

    class Samples(torch.utils.data.Dataset):
        def __len__(self):
            return 10**6

        def __getitem__(self, index):
            if index == 4:
                print("ready", flush=True)
            if index >= 4:
                {load}
            return torch.ones(4)

    def heartbeat():
        for beat in itertools.count():
            time.sleep(0.1)

    threading.Thread(target=heartbeat, daemon=True).start()
    model = torch.nn.Linear(4, 1)
    for batch in torch.utils.data.DataLoader(Samples(), num_workers={workers}):
        model(batch).sum().backward()
"""
PINNED = """
    import torch
    torch.set_num_threads(2)
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:1])
    model = torch.nn.Linear(256, 256)
    while True:
        model(torch.ones(256, 256)).sum().backward()
        print("ready", flush=True)
"""


def started(lab, command):
    job = lab.start(command)
    lab.wait_for("ready", "out.log")
    return job


def as_json(lab, *arguments):
    done = lab.cli("profile", *BRIEFLY, "--format", "json", *arguments)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


def spies(lab):
    return [process for process in lab.processes() if is_recording(process)]


def is_recording(process):
    try:
        return "record" in process.cmdline()
    except psutil.Error:
        return False


def test_a_job_with_no_step_is_shown_with_its_workers_and_drawn_without_its_secrets(lab):
    secret = "hunter2hunter2"
    job = started(lab, [*lab.script(WITH_WORKERS), "--password", f"x;{secret}", f"--token={secret}"])
    worker = psutil.Process(job.pid).children()[0]
    done = lab.cli("profile", *BRIEFLY, "--flamegraph", "flame.svg", worker.pid)
    assert done.returncode == 0, done.stderr
    _, main, decoders, uploader, verdict = done.stdout.split("\n\n")
    assert f"The main process (pid {job.pid})" in main and f"job.py:{lab.line_marked()} in <module>" in main
    assert decoders.startswith("2 other processes") and " in decode " in decoders
    assert uploader.startswith("1 other process ") and " in upload " in uploader
    assert verdict.startswith("No step was seen to end")
    assert "\x1b" not in done.stdout and secret not in done.stdout + lab.read("flame.svg")
    labels = [title.text for title in ElementTree.parse(lab.folder / "flame.svg").iterfind(".//{*}title")]
    assert any(label.startswith("decode (job.py") for label in labels)
    assert {path.name for path in lab.folder.iterdir()} == {"job.py", "out.log", "err.log", "flame.svg"}
    # It may be drawn again, so the next error is about the pid.
    assert_one_line(lab.cli("profile", "--flamegraph", "flame.svg", 2**22 + 1), 2, "there is no process")


def test_a_straggler_is_found_by_the_watcher_and_on_demand(lab):
    lab.watch(lab.script(RANKS), *settings("stall.after=60s", "stall.new_work=60s"))
    lab.wait_for("step 3", "out.log")
    profile = as_json(lab, lab.run_folder)
    assert [(group["role"], group["ranks"]) for group in profile["groups"][:2]] == [("rank", [0]), ("rank", [1])]
    assert profile["groups"][0]["phases"][0]["phase"] in ("backward", "waiting_for_ranks")
    for found in (profile["verdict"], lab.incident()):
        culprit = found["culprit"]
        assert (found["cause"], culprit["rank"], culprit["line"]) == ("straggler", 1, lab.line_marked())


def test_a_job_that_steps_on_one_line_does_not_stand_still(lab):
    job = """
        def main():
            print("ready", flush=True)
            for step in range(10**6):
                time.sleep(0.05)
        main()
    """
    assert "No known bottleneck" in lab.cli("profile", *BRIEFLY, started(lab, lab.script(job)).pid).stdout


def test_a_busy_loop_whose_variables_are_global_does_not_stand_still(lab):
    job = """
        import hashlib
        print("ready", flush=True)
        for step in range(10**9):
            hashlib.pbkdf2_hmac("sha256", b"", b"", 10**5)
    """
    assert as_json(lab, started(lab, lab.script(job)).pid)["standing_still"] == []


def test_a_rank_that_hangs_is_no_straggler(lab):
    hanging = RANKS.replace("time.sleep(0.3)", 'print("ready", flush=True); time.sleep(600)')
    job = started(lab, lab.script(hanging))
    profile = as_json(lab, job.pid)
    assert (profile["verdict"], profile["is_judged"]) == (None, False)
    ranks = [pid for group in profile["groups"] if group["role"] == "rank" for pid in group["pids"]]
    assert len(ranks) == 2 and sorted(profile["standing_still"]) == sorted(ranks)


@pytest.mark.parametrize("workers", [0, 2])
@pytest.mark.parametrize("load", ["threading.Event().wait()", 'while not os.path.exists("shard"): time.sleep(0.1)'])
def test_a_loader_that_hangs_is_no_bottleneck(lab, load, workers):
    job = started(lab, lab.script(LOADING.format(load=load, workers=workers)))
    said = lab.cli("profile", *BRIEFLY, job.pid).stdout
    assert f"No step was seen to end in pid {job.pid}." in said and f"trainwatch attach {job.pid}" in said
    assert "BOTTLENECK" not in said


@pytest.mark.parametrize("workers", [0, 2])
def test_a_loader_that_takes_nearly_all_the_time_is_a_bottleneck(lab, workers):
    job = started(lab, lab.script(LOADING.format(load="time.sleep(0.5)", workers=workers)))
    profile = as_json(lab, job.pid)
    assert (profile["verdict"]["cause"], profile["standing_still"]) == ("input_pipeline", [])


@pytest.mark.skipif(len(os.sched_getaffinity(0)) < 2, reason="OpenMP spins only if it has counted several cores")
def test_two_threads_that_spin_on_one_core_are_too_many(lab):
    verdict = as_json(lab, started(lab, lab.script(PINNED)).pid)["verdict"]
    assert verdict["headline"] == "The job runs 2 busy threads on 1 core"
    assert "torch.set_num_threads(1)" in verdict["advice"][0]


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_leaves_no_py_spy_and_no_file(lab, number):
    job = started(lab, lab.script(WITH_WORKERS))
    command = [*TRAINWATCH, "profile", "--seconds", "600", "--flamegraph", "flame.svg", str(job.pid)]
    profiler = lab.start(command, preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL))
    wait_until(lambda: len(spies(lab)) == 5)
    profiler.send_signal(number)
    assert profiler.wait(60) == 128 + number
    wait_until(lambda: not spies(lab), deadline_s=30)
    assert is_alive(job.pid) and "Traceback" not in lab.read("err.log") and not lab.read("flame.svg")


def test_a_job_that_ends_meanwhile_ends_the_profile(lab):
    job = started(lab, lab.script(WITH_WORKERS))
    profiler = lab.start([*TRAINWATCH, "profile", "--seconds", "600", str(job.pid)])
    wait_until(lambda: len(spies(lab)) == 4)
    lab.say_enough()
    job.wait(60)
    profiler.wait(60)
    told = lab.read("out.log") + lab.read("err.log")
    assert "the job ended" in told or "ended before it could be profiled" in told
    assert not spies(lab)


def test_the_latest_run_is_refused_once_it_has_ended_and_if_it_runs_elsewhere(lab, cli):
    assert_one_line(cli("profile"), 2, "there is no run", "pid")
    lab.cli("run", "--", sys.executable, "-c", "pass")
    assert_one_line(cli("profile"), 2, "has ended", "trainwatch report")
    (path,) = [path for path in lab.folder.glob("trainwatch-runs/latest/**/*.json") if "unix_time" in path.read_text()]
    snapshot = json.loads(path.read_text()) | {"ending": None, "watcher": ["another boot", 7, 7]}
    snapshot["job"] |= {"host": "node7", "pid": 4312}
    path.write_text(json.dumps(snapshot))
    assert_one_line(cli("profile"), 2, "on node7", "trainwatch profile 4312")


def test_a_job_with_no_python_is_refused(lab):
    assert_one_line(lab.cli("profile", lab.start(["sleep", "600"]).pid), 2, "is a running Python")


def test_denied_tracing_is_explained(lab):
    not_dumpable = 'import ctypes; ctypes.CDLL(None).prctl(4, 0); print("ready", flush=True); time.sleep(600)'
    job = started(lab, lab.script(not_dumpable))
    without_right = ["setpriv", "--bounding-set=-sys_ptrace"] if os.geteuid() == 0 else []
    done = lab.complete([*without_right, *TRAINWATCH, "profile", str(job.pid)], text=True)
    assert_one_line(done, 2, "permission denied")


@pytest.mark.parametrize("content", ["print(1)", '<?xml version="1.0"?><svg/>'])
def test_a_flame_graph_overwrites_no_file_of_the_users(lab, content):
    (lab.folder / "mine.svg").write_text(content)
    assert_one_line(lab.cli("profile", "--flamegraph", "mine.svg", os.getpid()), 2, "would overwrite")
    assert lab.read("mine.svg") == content
    assert_one_line(lab.cli("profile", "--flamegraph", "no/such.svg", os.getpid()), 2, "cannot write")
