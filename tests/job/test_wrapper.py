"""A job under `run` behaves as it does bare."""

import contextlib
import os
import shlex
import signal
import subprocess
import sys

import psutil
import pytest
from support import COUNTS_SIGNALS, wait_until


@pytest.mark.parametrize("flags", [[], ["--no-probe"], ["--no-relay"]])
def test_the_same_bytes_go_in_and_come_out(lab, flags):
    job = lab.script("""
        data = sys.stdin.buffer.read()
        sys.stdout.buffer.write(data * 2000); sys.stderr.buffer.write(data[::-1] + b"no end")
    """)
    data = bytes(range(256)) * 4
    bare, watched = (lab.complete(command, input=data) for command in (job, lab.quietly(job, *flags)))
    assert (watched.returncode, watched.stdout, watched.stderr) == (0, bare.stdout, bare.stderr)


def test_stdout_and_stderr_keep_their_order_in_one_pipe(lab):
    job = lab.script("for n in range(2000): os.write(1 + n % 2, b'%d\\n' % n)")
    done = lab.complete(lab.quietly(job), capture_output=False, stdout=subprocess.PIPE, stderr=subprocess.STDOUT)
    assert done.stdout.split() == [b"%d" % n for n in range(2000)]


def test_the_lines_of_two_processes_are_not_mixed(lab):
    job = lab.script("os.fork()\nfor n in range(3000): print('step', n, 'done', flush=True)")
    lines = lab.complete(lab.quietly(job), text=True).stdout.splitlines()
    assert sorted(lines) == sorted([f"step {n} done" for n in range(3000)] * 2)


def test_the_jobs_pythonpath_does_not_break_trainwatch(lab):
    (lab.folder / "libs").mkdir()
    (lab.folder / "libs" / "click.py").write_text("raise SyntaxError")
    assert lab.complete(lab.quietly(["echo", "hi"]), env=lab.env | {"PYTHONPATH": "libs"}).stdout == b"hi\n"


def test_a_healthy_job_gets_one_line_at_the_start_and_one_at_the_end(lab):
    done = lab.complete(lab.watching(lab.script("train()")), text=True)
    first, last = done.stderr.splitlines()
    assert first.startswith("trainwatch: watching job.py")
    assert last.startswith("trainwatch: the job exited with status 0")


@pytest.mark.parametrize(
    ("writes", "redirection"),
    [("echo result >>/dev/stderr", "2>log"), ("echo result >/dev/stderr", "2>log"), ("echo result >>log", ">log 2>&1")],
)
def test_our_lines_overwrite_nothing_in_a_log_that_the_job_has_opened_again(lab, writes, redirection):
    job = ["sh", "-c", f"until grep -q watching log; do sleep 0.05; done; {writes}"]
    lab.complete(["sh", "-c", f"{shlex.join(lab.watching(job))} {redirection}"])
    *_, result, last = lab.read("log").splitlines()
    assert result == "result"
    assert last.startswith("trainwatch: the job exited with status 0")


@pytest.mark.parametrize("ending", ["exit 0", "exit 3", "exit 255", "kill -TERM $$", "kill -KILL $$", "kill -INT $$"])
def test_it_ends_as_the_job_ended(lab, ending):
    job = ["sh", "-c", ending]
    assert lab.complete(lab.watching(job)).returncode == lab.complete(job).returncode


def test_the_job_has_the_same_descriptors_signal_state_and_environment(lab):
    job = ["sh", "-c", "ls /proc/$$/fd; grep -E '^Sig(Blk|Ign)' /proc/self/status; env | sort; umask"]
    with open(os.devnull) as extra:
        options = {"pass_fds": [extra.fileno()], "text": True, "env": lab.env | {"LANG": "C"}}
        bare, watched = (
            set(lab.complete(command, **options).stdout.splitlines()) for command in (job, lab.quietly(job))
        )
    assert bare <= watched
    assert {line.partition("=")[0] for line in watched - bare} == {"TRAINWATCH_PROBE"}


@pytest.mark.parametrize("job", [["yes"], [sys.executable, "-c", "while True: print('y')"]])
def test_head_ends_the_job_as_it_would_bare(lab, job):
    def through_head(command):
        return lab.complete(["bash", "-c", f"{shlex.join(command)} | head -1; echo ${{PIPESTATUS[0]}}"]).stdout

    assert through_head(job) == through_head(lab.watching(job))


def test_a_daemon_does_not_hold_up_the_exit_and_keeps_its_output(lab):
    job = ["sh", "-c", "(while [ ! -e enough ]; do sleep 0.05; done; echo later) & echo now"]
    watcher = lab.watch(job, stdout=subprocess.PIPE)
    assert watcher.wait(60) == 0
    lab.say_enough()
    assert watcher.stdout.read() == b"now\nlater\n"


@pytest.mark.parametrize("send", [os.kill, os.killpg])
@pytest.mark.parametrize("name", ["TERM", "HUP", "USR1", "USR2", "INT"])
def test_a_signal_arrives_once(lab, name, send):
    watcher = lab.watch(lab.script(COUNTS_SIGNALS))
    lab.wait_for("ready", "out.log")
    send(watcher.pid, getattr(signal, f"SIG{name}"))
    lab.wait_for(name, "out.log")
    watcher.send_signal(signal.SIGALRM)  # Front keeps the order, so a second copy would come before this.
    lab.wait_for("ALRM", "out.log")
    lab.say_enough()
    assert watcher.wait(60) == 0
    assert lab.read("out.log").count(name) == 1


@pytest.mark.parametrize("pattern", ["python", "trainwatch-", "job.py"])
def test_a_signal_from_pkill_f_reaches_the_job_once(lab, pattern):
    watcher = lab.watch(lab.script(COUNTS_SIGNALS))
    lab.wait_for("ready", "out.log")
    lab.helper("signal-witness")
    # Front is last, so that a pause of this test does not look like a signal for front alone.
    for process in sorted(lab.processes(), key=lambda process: process.pid == watcher.pid):
        with contextlib.suppress(psutil.Error):
            if pattern in " ".join(process.cmdline()):
                process.terminate()
    lab.wait_for("TERM", "out.log")
    watcher.send_signal(signal.SIGALRM)
    lab.wait_for("ALRM", "out.log")
    lab.say_enough()
    assert watcher.wait(60) == 0
    assert lab.read("out.log").count("TERM") == 1


def test_under_nohup_a_hang_up_is_ignored(lab):
    watcher = lab.start(
        ["nohup", *lab.watching(lab.script("print('ready', flush=True)\nwhile going(): time.sleep(0.02)\ntrain()"))]
    )
    lab.wait_for("ready", "out.log")
    os.killpg(watcher.pid, signal.SIGHUP)
    lab.say_enough()
    assert watcher.wait(60) == 0
    assert "step 5" in lab.read("out.log")


def test_it_works_as_pid_1(lab):
    unshare = ["unshare", "--user", "--map-root-user", "--pid", "--fork", "--mount-proc"]
    if lab.complete([*unshare, "true"]).returncode:
        pytest.skip("this machine allows no PID namespace")
    job = lab.script("subprocess.run('sleep 0.1 &', shell=True); train(); threading.Event().wait()")
    outer = lab.start([*unshare, *lab.watching(job)])
    assert lab.incident()["cause"] == "deadlock"
    (front,) = psutil.Process(outer.pid).children()
    assert psutil.STATUS_ZOMBIE not in [child.status() for child in front.children()]
    front.terminate()
    assert outer.wait(60) == 128 + signal.SIGTERM


WRITES_ON = """
    print("ready", flush=True)
    while going():
        time.sleep(0.02)
    for n in range(30000):
        print(n, "x" * 100)
    open("finished", "w")
"""


@pytest.mark.parametrize(
    ("victim", "number"),
    [
        ("trainwatch-analyser", signal.SIGKILL),
        ("trainwatch-analyser", signal.SIGSTOP),
        ("trainwatch-front", signal.SIGKILL),
        ("output-relay", signal.SIGKILL),
        ("output-relay", signal.SIGSTOP),
        ("signal-witness", signal.SIGKILL),
    ],
)
def test_the_job_finishes_with_all_its_output_whatever_happens_to_the_watcher(lab, victim, number):
    watcher = lab.watch(lab.script(WRITES_ON), stdout=subprocess.PIPE)
    assert watcher.stdout.readline() == b"ready\n"
    lab.helper("trainwatch-analyser")
    lab.helper(victim).send_signal(number)
    lab.say_enough()
    assert len(watcher.stdout.read().splitlines()) == 30000
    assert (lab.folder / "finished").exists()
    assert watcher.wait(60) == (-signal.SIGKILL if victim == "trainwatch-front" else 0)


def test_on_a_full_disk_the_job_finishes_and_the_incident_is_printed(lab):
    unshare = ["unshare", "--user", "--map-root-user", "--mount"]
    if lab.complete([*unshare, "true"]).returncode:
        pytest.skip("this machine allows no mount namespace")
    lab.run_folder.mkdir()
    watched = shlex.join(lab.watching(lab.script("train(); input(); print('finished')")))
    watcher = lab.start([*unshare, "sh", "-c", f"mount -t tmpfs -o size=4k full run; yes >run/fill; {watched}"])
    lab.wait_for("trainwatch: STALL")
    watcher.communicate(b"\n", timeout=60)
    assert (watcher.returncode, lab.read("out.log").split()[-1]) == (0, "finished")
    assert lab.read("err.log").count("warning: cannot write") == 1


def test_a_run_folder_that_cannot_be_made_is_a_warning_and_the_job_is_still_watched(lab):
    lab.run_folder.write_text("a file is in the way")
    lab.watch(lab.script("train(); input()"))
    lab.wait_for("trainwatch: STALL")
    assert "warning: cannot write" in lab.read("err.log")


def test_memory_files_work_without_memfd_create_in_python_or_the_c_library(lab):
    job = lab.script("""
        import ctypes
        from trainwatch import memfd
        vars(os).pop("memfd_create", None)
        class Old(ctypes.CDLL):
            def __getattr__(self, name):
                if name == "memfd_create":
                    raise AttributeError(name)
                return super().__getattr__(name)
        for ctypes.CDLL in (ctypes.CDLL, Old):
            fd = memfd.create("table")
            os.write(fd, b"full"); memfd.fix_size(fd)
            try:
                os.ftruncate(fd, 0)
            except PermissionError:
                print(os.readlink(f"/proc/self/fd/{fd}"), os.get_inheritable(fd))
    """)
    assert lab.complete(job).stdout == b"/memfd:table (deleted) False\n" * 2


STREAMS = """
    for stream in (sys.stdout, sys.stderr):
        layers = [stream, stream.buffer, getattr(stream.buffer, "raw", stream.buffer)]
        print(stream.line_buffering, stream.write_through, [(type(layer), vars(layer)) for layer in layers])
    print("held back"); os.write(1, b"overtakes\\n")
"""


@pytest.mark.parametrize(("flags", "variables"), [([], {}), (["-u"], {}), ([], {"PYTHONUNBUFFERED": "1"})])
def test_the_streams_keep_their_types_attributes_and_buffering(lab, flags, variables):
    lab.script(STREAMS)
    job = [sys.executable, *flags, "job.py"]
    bare, watched = (lab.complete(command, env=lab.env | variables).stdout for command in (job, lab.quietly(job)))
    assert bare.startswith(b"overtakes") == (not flags and not variables)
    assert watched == bare


def test_a_write_that_a_signal_cuts_short_loses_nothing(lab):
    job = lab.script("""
        alarms = itertools.count()
        signal.signal(signal.SIGALRM, lambda *_: next(alarms) == 20 and open("behind", "w").close())
        signal.setitimer(signal.ITIMER_REAL, 0.01, 0.01)
        for _ in range(4):
            print("x" * 999_999)
        signal.setitimer(signal.ITIMER_REAL, 0)
    """)
    watcher = lab.watch(job, stdout=subprocess.PIPE)
    wait_until((lab.folder / "behind").exists)
    assert len(watcher.stdout.read()) == 4_000_000


@pytest.mark.parametrize("trap", ["trap '' PIPE XFSZ HUP", "trap '' USR1 CHLD", ":"])
def test_the_signals_that_a_shell_ignores_stay_ignored_and_no_others(lab, trap):
    job = ["grep", "SigIgn", "/proc/self/status"]
    bare, watched = (
        lab.complete(["bash", "-c", f"{trap}; {shlex.join(command)}; :"]).stdout for command in (job, lab.quietly(job))
    )
    assert bare.startswith(b"SigIgn")
    assert watched == bare


def test_a_rotated_log_is_followed_and_a_deleted_one_is_not_kept_open(lab):
    job = """
        with open("train.log", "w") as log:
            while going():
                print("before the rename", time.time(), file=log, flush=True); time.sleep(0.05)
            os.rename("train.log", "train.old"); print("after the rename", file=log, flush=True)
            input(); os.remove("train.old")
        print("removed", flush=True); input()
    """
    watcher = lab.watch(lab.script(job))
    wait_until(lambda: any("before" in line for line in lab.lines_read()))
    lab.say_enough()
    wait_until(lambda: "after the rename" in lab.lines_read())
    os.write(watcher.stdin.fileno(), b"\n")
    lab.wait_for("removed", "out.log")
    lab.let_watch_for(0.3)
    descriptors = subprocess.run(["ls", "-l", f"/proc/{lab.helper('trainwatch-analyser').pid}/fd"], capture_output=True)
    assert b"out.log" in descriptors.stdout
    assert b"train.old" not in descriptors.stdout


def test_no_line_is_missed_when_a_new_log_takes_the_name(lab):
    job = """
        import logging.handlers
        handler = logging.handlers.RotatingFileHandler("train.log", backupCount=2)
        logging.root.addHandler(handler)
        while going():
            logging.error("before %s", time.time()); time.sleep(0.05)
        logging.error("the old one's last"); handler.doRollover(); logging.error("the new one's first"); input()
    """
    lab.watch(lab.script(job))
    wait_until(lambda: any("before" in line for line in lab.lines_read()))
    lab.say_enough()
    wait_until(lambda: lab.lines_read()[-2:] == ["the old one's last", "the new one's first"])
