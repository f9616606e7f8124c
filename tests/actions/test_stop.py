"""`--on stall=stop` ends the whole job gently, and only when it is certain to be stuck."""

import shlex

import pytest
from support import STOP_AFTER_S, is_alive, wait_until

from trainwatch.model import records

LEAVES_ORPHANS = """
    stubborn = "trap '' TERM; echo $$ >>pids; exec sleep 600"
    subprocess.Popen(["sh", "-c", stubborn], start_new_session=True)
    subprocess.run(["sh", "-c", 'sh -c "$0" &', stubborn])
    def save(*_):
        print("saved a checkpoint"); sys.exit(0)
    signal.signal(signal.SIGTERM, save)
    train()
    threading.Event().wait()
"""


def test_term_comes_first_then_kill_and_no_orphan_is_left(lab):
    watcher = lab.watch(lab.script(LEAVES_ORPHANS), "--on", "stall=stop")
    assert watcher.wait(80) == 124
    assert lab.read("out.log").count("saved a checkpoint") == 1
    pids = [int(pid) for pid in lab.read("pids").split()]
    assert len(pids) == 2
    assert not any(map(is_alive, pids))
    incident = lab.incident()
    assert (incident["status"], bool(incident["stacks"])) == ("open", True)
    assert "KILL" in incident["outcome"][-1]


@pytest.mark.parametrize("line", ["{watch} sh -c 'python job.py | tee log'", "exec {watch} python job.py > >(tee log)"])
def test_a_tee_outlives_the_job_that_prints_to_it(lab, line):
    lab.script("""
        def save(*_):
            time.sleep(0.4); print("saved a checkpoint"); sys.exit(0)
        signal.signal(signal.SIGTERM, save)
        train(); threading.Event().wait()
    """)
    watch = shlex.join(lab.watching([], "--on", "stall=stop", "--set", "stop.grace=20s"))
    assert lab.start(["bash", "-c", line.format(watch=watch)]).wait(80) == 124
    lab.wait_for("saved a checkpoint", "log")


def test_a_child_that_the_shell_left_to_trainwatch_is_not_the_job(lab):
    watch = shlex.join(lab.watching(lab.script("train(); threading.Event().wait()"), "--on", "stall=stop"))
    assert lab.start(["sh", "-c", f"sleep 600 & echo $! >pid; exec {watch}"]).wait(80) == 124
    assert is_alive(int(lab.read("pid")))


def test_an_incident_of_low_confidence_does_not_stop_the_job(lab):
    watcher = lab.watch(lab.script("train(); a, b = socket.socketpair(); a.recv(1)"), "--on", "any=stop")
    lab.wait_for("only if the confidence becomes high")
    lab.let_watch_for(STOP_AFTER_S, known_incidents=1)
    assert watcher.poll() is None


def test_a_wait_that_may_yet_end_is_stopped_only_after_stop_after(lab):
    watcher = lab.watch(lab.script("train(); input()"), "--on", "stall=stop")
    lab.wait_for("may still end by itself")
    assert watcher.wait(80) == 124
    assert lab.recorded(records.Ended)[0].t >= STOP_AFTER_S


def test_a_config_that_the_user_did_not_name_may_not_stop_a_job(lab):
    (lab.folder / "trainwatch.yaml").write_text("on:\n  stall: stop\n")
    lab.watch(lab.script("train(); threading.Event().wait()"))
    lab.wait_for("--on stall=stop, trainwatch would stop it")
    assert "may only tune detection" in lab.read("err.log")


def test_attach_stops_a_job_too(lab):
    job = lab.start(lab.script("train(); threading.Event().wait()"))
    assert lab.attach(job.pid, "--on", "stall=stop").wait(80) == 124
    wait_until(lambda: job.poll() is not None)


def test_the_threads_of_a_rich_progress_bar_do_not_keep_a_deadlock_from_being_stopped(lab):
    job = lab.script("""
        from rich.progress import track
        lock = threading.Lock()
        train()
        for _ in track(range(2)):
            lock.acquire()
    """)
    assert lab.watch(job, "--on", "stall=stop").wait(60) == 124


@pytest.mark.parametrize(("test", "may_end"), [("upload.is_done", True), ("stop.is_set()", False)])
def test_a_thread_that_holds_up_the_exit_gets_time_if_it_may_finish(lab, test, may_end):
    job = f"""
        class upload:
            is_done = False
        stop = threading.Event()
        def send():
            while not {test}:
                time.sleep(0.2)
        threading.Thread(target=send).start(); train()
    """
    lab.watch(lab.script(job), "--on", "stall=stop", "--set", "stop.after=1h")
    lab.wait_for("may still end by itself" if may_end else "stopped the job")
    assert lab.incident()["cause"] == "exit_hang"
