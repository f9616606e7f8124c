"""A job under `run` behaves as it does bare."""

import os
import shlex
import signal
import subprocess
import sys

import psutil
import pytest
from support import TRAINWATCH, Terminal, is_alive, wait_until

COUNTS_SIGNALS = """
    def note(number, frame):
        os.write(1, b"got %s\\n" % signal.Signals(number).name.encode())
    for name in ("INT", "TERM", "HUP", "USR1", "USR2", "ALRM"):
        signal.signal(getattr(signal, "SIG" + name), note)
    print("ready", flush=True)
    while going():
        time.sleep(0.02)
"""


def quietly(lab, command, *flags):
    return lab.watching(command, "--quiet", *flags)


@pytest.mark.parametrize("flags", [[], ["--no-probe"], ["--no-relay"]])
def test_the_same_bytes_go_in_and_come_out(lab, flags):
    job = lab.script("""
        data = sys.stdin.buffer.read()
        sys.stdout.buffer.write(data * 2000); sys.stderr.buffer.write(data[::-1] + b"no end")
    """)
    data = bytes(range(256)) * 4
    bare, watched = (lab.complete(each, input=data) for each in (job, quietly(lab, job, *flags)))
    assert (watched.returncode, watched.stdout, watched.stderr) == (0, bare.stdout, bare.stderr)


def test_stdout_and_stderr_keep_their_order_in_one_pipe(lab):
    job = lab.script("for n in range(2000): os.write(1 + n % 2, b'%d\\n' % n)")
    done = lab.complete(quietly(lab, job), capture_output=False, stdout=subprocess.PIPE, stderr=subprocess.STDOUT)
    assert done.stdout.split() == [b"%d" % n for n in range(2000)]


def test_the_lines_of_two_processes_are_not_mixed(lab):
    job = lab.script("os.fork()\nfor n in range(3000): print('step', n, 'done', flush=True)")
    lines = lab.complete(quietly(lab, job), text=True).stdout.splitlines()
    assert sorted(lines) == sorted([f"step {n} done" for n in range(3000)] * 2)


def test_the_jobs_pythonpath_does_not_break_trainwatch(lab):
    (lab.folder / "libs").mkdir()
    (lab.folder / "libs" / "click.py").write_text("raise SyntaxError")
    assert lab.complete(quietly(lab, ["echo", "hi"]), env=lab.env | {"PYTHONPATH": "libs"}).stdout == b"hi\n"


def test_a_healthy_job_gets_one_line_at_the_start_and_one_at_the_end(lab):
    done = lab.complete(lab.watching(lab.script("train()")), text=True)
    first, last = done.stderr.splitlines()
    assert first.startswith("trainwatch: watching job.py")
    assert last.startswith("trainwatch: the job exited with status 0")


@pytest.mark.parametrize("ending", ["exit 0", "exit 3", "exit 255", "kill -TERM $$", "kill -KILL $$", "kill -INT $$"])
def test_it_ends_as_the_job_ended(lab, ending):
    job = ["sh", "-c", ending]
    assert lab.complete(lab.watching(job)).returncode == lab.complete(job).returncode


def test_the_job_has_the_same_descriptors_signal_state_and_environment(lab):
    job = ["sh", "-c", "ls /proc/$$/fd; grep -E '^Sig(Blk|Ign)' /proc/self/status; env | sort; umask"]
    with open(os.devnull) as extra:
        options = {"pass_fds": [extra.fileno()], "text": True, "env": lab.env | {"LANG": "C"}}
        bare, watched = (set(lab.complete(each, **options).stdout.splitlines()) for each in (job, quietly(lab, job)))
    assert bare <= watched
    assert {line.partition("=")[0] for line in watched - bare} == {"PYTHONUNBUFFERED", "PYTHONPATH", "TRAINWATCH_PROBE"}


@pytest.mark.parametrize("job", [["yes"], [sys.executable, "-c", "while True: print('y')"]])
def test_head_ends_the_job_as_it_would_bare(lab, job):
    def through_head(command):
        return lab.complete(["bash", "-c", f"{shlex.join(command)} | head -1; echo ${{PIPESTATUS[0]}}"]).stdout

    assert through_head(["env", "PYTHONUNBUFFERED=1", *job]) == through_head(lab.watching(job))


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
    watcher.send_signal(signal.SIGALRM)  # front passes signals on in turn, so a second copy would come before this
    lab.wait_for("ALRM", "out.log")
    lab.say_enough()
    assert watcher.wait(60) == 0
    assert lab.read("out.log").count(name) == 1


def test_under_nohup_a_hang_up_is_ignored(lab):
    watcher = lab.start(
        ["nohup", *lab.watching(lab.script("print('ready')\nwhile going(): time.sleep(0.02)\ntrain()"))]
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
    assert psutil.STATUS_ZOMBIE not in [each.status() for each in front.children()]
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
        ("relay.py", signal.SIGKILL),
        ("relay.py", signal.SIGSTOP),
        ("witness.py", signal.SIGKILL),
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


def test_a_full_disk_costs_neither_the_job_nor_the_verdict(lab):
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


def test_a_terminal_stays_a_terminal_with_the_same_bytes(lab):
    job = lab.script("print(os.isatty(0), os.isatty(1), os.isatty(2), os.get_terminal_size(), '\\x1b[31mred\\r\\n')")
    bare, watched = Terminal(lab, job, columns=77), Terminal(lab, quietly(lab, job), columns=77)
    assert (bare.finish(), watched.finish()) == (0, 0)
    assert "True True True" in watched.screen
    assert watched.screen == bare.screen


def test_the_job_sees_the_terminal_being_resized(lab):
    job = lab.script("""
        signal.signal(signal.SIGWINCH, lambda *_: os.write(1, b"width %d\\n" % os.get_terminal_size().columns))
        print("ready")
        while going():
            time.sleep(0.02)
    """)
    terminal = Terminal(lab, lab.watching(job))
    terminal.expect("ready")
    terminal.resize(61)
    terminal.expect("width 61")


def test_input_and_pdb_work(lab):
    terminal = Terminal(lab, lab.watching(lab.script("name = input('Name? '); breakpoint(); print('bye', name)")))
    terminal.expect("Name? ")
    terminal.type("run7\n")
    terminal.expect("(Pdb) ")
    terminal.type("p 6 * 7\n")
    terminal.expect("42")
    terminal.type("c\n")
    assert terminal.finish() == 0
    assert "bye run7" in terminal.screen


def test_ctrl_c_reaches_the_job_once(lab):
    terminal = Terminal(lab, lab.watching(lab.script(COUNTS_SIGNALS)))
    terminal.expect("ready")
    terminal.type("\x03")
    terminal.expect("got SIGINT")
    terminal.process.send_signal(signal.SIGALRM)
    terminal.expect("got SIGALRM")
    assert terminal.screen.count("got SIGINT") == 1


def test_ctrl_c_repeats_an_open_verdict_below_the_traceback(lab):
    terminal = Terminal(
        lab, lab.watching(lab.script("train(); print('bar', end='', flush=True); threading.Event().wait()"))
    )
    terminal.expect("bar\r\ntrainwatch: STALL")
    terminal.type("\x03")
    assert terminal.finish() == -signal.SIGINT
    assert "trainwatch: STALL" in terminal.screen.partition("KeyboardInterrupt")[2]
    assert lab.incident()["status"] == "open"


def test_ctrl_z_and_fg_work(lab):
    job = lab.script("print('pid', os.getpid(), 'ready'); print('answer', input())")
    terminal = Terminal(lab, ["env", "PS1=prompt> ", "bash", "--norc", "-i"], columns=500)
    terminal.expect("prompt> ")
    terminal.type(shlex.join([*TRAINWATCH, "run", "--", *job]) + "\n")
    terminal.expect("ready")
    pid = int(terminal.screen.partition("pid ")[2].split()[0])
    terminal.type("\x1a")
    terminal.expect("prompt> ", times=2)
    assert psutil.Process(pid).status() == psutil.STATUS_STOPPED
    terminal.type("fg; echo status $?\n")
    wait_until(lambda: psutil.Process(pid).status() != psutil.STATUS_STOPPED)
    terminal.type("yes\n")
    terminal.expect("answer yes")
    terminal.expect("status 0")


def test_closing_the_terminal_ends_the_job_as_it_would_bare(lab):
    terminal = Terminal(lab, lab.watching(lab.script("print('pid', os.getpid(), 'ready'); time.sleep(600)")))
    terminal.expect("ready")
    terminal.hang_up()
    wait_until(lambda: not is_alive(int(terminal.screen.partition("pid ")[2].split()[0])))
    wait_until(lambda: not lab.processes(), "the end of trainwatch's own processes")


def test_files_in_memory_need_nothing_of_python_and_not_even_a_recent_c_library(lab):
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
