"""--on KIND=restart, on real jobs that resume from a checkpoint."""

import json
import os
import signal

import pytest
from support import incident_type, settings

RESUMES = """
first = int(open("checkpoint").read()) if os.path.exists("checkpoint") else 1
print("attempt", os.getpid(), flush=True)
for step in range(first, 41):
    print("step", step, "loss", 1 / step, flush=True)
    time.sleep(0.03)
    with open("checkpoint", "w") as file:
        file.write(str(step + {saves}))
    if {when}:
        {fails}
"""
HANGS = "lock = threading.Lock(); lock.acquire(); lock.acquire()"
SOON = settings("restart.wait=0.1s")


def job(lab, when, fails, saves=1):
    return lab.script(RESUMES.format(when=when, fails=fails, saves=saves))


def test_a_job_hangs_is_stopped_restarts_and_finishes_with_one_notification_of_the_stall(lab, webhook):
    watcher = lab.watch(job(lab, "step == 10", HANGS), "--on", "stall=restart", "--notify", webhook.url, *SOON)
    assert watcher.wait(90) == 0
    assert (lab.read("out.log").count("attempt"), lab.read("out.log").count("loss")) == (2, 40)
    (incident,) = lab.incidents()
    assert (incident_type(incident), incident["status"]) == ("stall.deadlock", "resolved")
    assert webhook.events == ["opened", "resolved"]
    summaries = json.loads(lab.cli("report", "--format", "json", "run").stdout)["summaries"]
    assert [summary["ending"] for summary in summaries] == ["was stopped by trainwatch", "exited with status 0"]


def test_the_same_failure_with_no_progress_in_between_ends_it(lab, webhook):
    command = job(lab, "step == 10", "raise ValueError", saves=0)
    assert lab.watch(command, "--on", "crash=restart", "--notify", webhook.url, *SOON).wait(90) == 1
    assert [incident["caused_by"] for incident in lab.incidents()] == [None, "001-crash"]
    assert (lab.read("out.log").count("attempt"), webhook.events) == (2, ["opened", "gave_up"])


def test_failures_with_progress_in_between_use_up_the_budget(lab):
    command = job(lab, "step % 8 == 0", "raise ValueError")
    assert lab.watch(command, "--on", "any=restart", *SOON, *settings("restart.budget=2")).wait(90) == 1
    said = lab.read("err.log")
    assert "1 of 2 follows in 0.1 s" in said
    assert "2 of 2 follows in 0.2 s" in said
    assert "restart.budget" in said
    assert [incident["status"] for incident in lab.incidents()] == ["resolved", "resolved", "open"]


def test_the_old_processes_are_gone_first_and_pipes_work_again(lab):
    source = """
        if os.path.exists("left"):
            print("again", os.path.exists("/proc/" + open("left").read()), input())
            sys.exit()
        stubborn = ["sh", "-c", "trap '' TERM; while :; do sleep 1; done"]
        with open("left", "w") as file:
            file.write(str(subprocess.Popen(stubborn, start_new_session=True).pid))
        train()
        raise ValueError
    """
    result = lab.complete(lab.watching(lab.script(source), "--on", "crash=restart", *SOON), input="typed\n", text=True)
    assert (result.returncode, result.stdout.splitlines()[-1]) == (0, "again False typed")


def test_term_during_the_pause_calls_the_restart_off(lab):
    watcher = lab.watch(
        job(lab, "step == 5", "raise ValueError"), "--on", "crash=restart", *settings("restart.wait=1h")
    )
    lab.wait_for("follows in")
    watcher.terminate()
    assert (watcher.wait(60), lab.read("out.log").count("attempt")) == (1, 1)
    assert "will be restarted" not in lab.cli("status", "run").stdout


@pytest.mark.parametrize(
    ("number", "to_job"), [(signal.SIGTERM, False), (signal.SIGTERM, True), (signal.SIGHUP, False)]
)
def test_a_job_that_is_ended_from_outside_is_not_restarted(lab, number, to_job):
    watcher = lab.watch(job(lab, "step == 5", "time.sleep(600)"), "--on", "crash=restart", *SOON)
    lab.wait_for("step 5", "out.log")
    os.kill(int(lab.read("out.log").split()[1]) if to_job else watcher.pid, number)
    assert (watcher.wait(60), lab.read("out.log").count("attempt")) == (-number, 1)


def test_a_job_that_hangs_on_term_is_stopped_and_not_restarted(lab):
    command = job(lab, "step == 5", "signal.signal(15, lambda *_: threading.Event().wait()); print('set'); train(9999)")
    watcher = lab.watch(command, "--on", "stall=restart", *SOON)
    lab.wait_for("set", "out.log")
    watcher.terminate()
    assert (watcher.wait(60), lab.read("out.log").count("attempt")) == (124, 1)


@pytest.mark.parametrize(
    ("at_end", "status"), [("pass", 0), ("threading.Thread(target=queue.Queue().get).start()", 124)]
)
def test_a_job_that_has_done_its_work_is_not_restarted(lab, at_end, status):
    assert lab.watch(job(lab, "step == 40", at_end), "--on", "any=restart", *SOON).wait(60) == status
    assert lab.read("out.log").count("attempt") == 1


def test_a_message_that_is_pending_outlives_the_restart_and_a_file_on_stdin_is_read_again(lab, webhook):
    webhook.answers = [None]
    (lab.folder / "input").write_text("abc")
    with open(lab.folder / "input") as source:
        command = job(
            lab, "step in (10, 40) and not print('read', sys.stdin.read()) and step == 10", "raise ValueError"
        )
        assert lab.watch(command, "--on", "crash=restart", "--notify", webhook.url, *SOON, stdin=source).wait(60) == 0
    assert (webhook.events, lab.read("out.log").count("read abc")) == (["opened", "resolved"], 2)


def test_attach_cannot_restart(lab):
    assert "only `run` can restart" in lab.cli("attach", "--on", "stall=restart", "1").stderr
