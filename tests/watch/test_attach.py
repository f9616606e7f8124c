"""`attach` watches a job that is already running, without disturbing it."""

import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest
from support import NEW_WORK_S, Terminal, wait_until

from trainwatch.model.records import Output
from trainwatch.watch.attach import check_process

STUCK = """
    def draw(gap):
        print("stuck", flush=True)
        while random.random() < gap:  # here
            pass
    draw(2)
"""
TRAINS = "for step in itertools.count(): print('step', step, flush=True); time.sleep(0.05)"


@pytest.fixture(autouse=True)
def may_trace():
    scope = Path("/proc/sys/kernel/yama/ptrace_scope")
    if os.geteuid() and scope.exists() and scope.read_text().strip() != "0":
        pytest.skip("Yama lets only root attach")


def test_a_job_that_is_stuck_already_is_shown_and_then_judged_with_no_first_step(lab):
    job = lab.start(lab.script(STUCK))
    lab.wait_for("stuck", "out.log")
    watcher = lab.attach(job.pid, "--set", "stall.at_start=1h", "--set", "stall.new_work=1h")
    incident = lab.incident()
    assert (incident["cause"], incident["culprit"]["line"]) == ("busy_loop", lab.line_marked())
    assert "at least" in incident["headline"]
    assert f"now: the main process (pid {job.pid}): running at job.py" in lab.read("err.log").partition("STALL")[0]
    watcher.send_signal(signal.SIGINT)
    assert (watcher.wait(60), job.poll()) == (0, None)


@pytest.mark.parametrize(
    ("child", "cause"),
    [
        ("mp.get_context('fork').Process(target=time.sleep, args=[600]); child.start()", "worker_died"),
        ("subprocess.Popen([sys.executable, '-c', 'import time; time.sleep(600)'])", "polling"),
    ],
)
def test_a_child_that_was_killed_before_explains_a_flag_only_if_it_shared_it(lab, child, cause):
    job = lab.start(
        lab.script(f"""
            busy = mp.Value("i", 1)
            child = {child}
            os.kill(child.pid, signal.SIGKILL)
            os.waitid(os.P_PID, child.pid, os.WEXITED | os.WNOWAIT)
            print("killed", flush=True)
            while busy.value:
                time.sleep(0.3)
        """)
    )
    lab.wait_for("killed", "out.log")
    lab.attach(job.pid)
    assert lab.incident()["cause"] == cause


def test_attach_ends_with_the_job_and_reports_its_status(lab):
    job = lab.start(lab.script("input(); sys.exit(3)"))
    watcher = lab.attach(job.pid)
    lab.wait_for("now: ")
    job.stdin.write(b"\n")
    job.stdin.flush()
    assert watcher.wait(60) == 0
    assert "exited with status 3" in lab.read("err.log")


def test_the_pid_of_a_worker_leads_to_its_job(lab):
    job = lab.start(
        lab.script("pool = mp.get_context('fork').Pool(1); print(pool.apply(os.getpid), 'ready', flush=True); input()")
    )
    lab.wait_for("ready", "out.log")
    lab.attach(lab.read("out.log").split()[0])
    lab.wait_for(f"watching job.py (pid {job.pid})")


def test_output_is_never_stolen_from_a_pipe(lab):
    job = lab.start(lab.script(TRAINS), stdout=subprocess.PIPE)
    lab.attach(job.pid)
    lab.let_watch_for(1)
    assert [job.stdout.readline() for _ in range(20)] == [b"step %d\n" % n for n in range(20)]


@pytest.mark.parametrize(("sink", "flags"), [("tee copy", []), ("dd bs=1 of=copy", ["--log", "copy"])])
def test_a_log_is_followed_behind_tee_or_by_name(lab, sink, flags):
    job = lab.start(lab.script(TRAINS), stdout=subprocess.PIPE)
    lab.start(sink.split(), stdin=job.stdout, stdout=subprocess.DEVNULL)
    lab.wait_for("step", "copy")
    lab.attach(job.pid, *flags)
    wait_until(
        lambda: any(not output.old and "step" in output.lines[0] for output in lab.recorded(Output)), "new lines"
    )


def test_an_interpreter_at_its_prompt_is_no_stall(lab):
    terminal = Terminal(lab, [sys.executable])
    terminal.expect(">>> ")
    lab.attach(terminal.process.pid)
    lab.let_watch_for(NEW_WORK_S + 1)
    assert lab.incidents() == []


def test_an_idle_notebook_kernel_is_no_stall_but_a_stuck_cell_is(lab):
    lab.env["IPYTHONDIR"] = str(lab.folder / "ipython")
    kernel = lab.start([sys.executable, "-m", "ipykernel_launcher", "--transport=ipc", "-f", lab.folder / "k.json"])
    lab.wait_for("key", "k.json")
    lab.attach(kernel.pid)
    lab.let_watch_for(NEW_WORK_S + 1)
    assert lab.incidents() == []
    lab.start(
        lab.script("""
            from jupyter_client import BlockingKernelClient
            client = BlockingKernelClient(connection_file="k.json")
            client.load_connection_file(); client.start_channels()
            client.execute("import threading; threading.Event().wait()", reply=True)
        """)
    )
    assert lab.incident()["cause"] == "deadlock"


def test_another_users_process_is_refused_with_the_fix(monkeypatch):
    monkeypatch.setattr(os, "geteuid", lambda: 54321)
    with pytest.raises(Exception, match=r"belongs to another user.*sudo"):
        check_process(os.getppid())
