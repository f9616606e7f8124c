"""On a terminal, a job under `run` behaves as it does bare."""

import os
import shlex
import shutil
import signal

import psutil
import pytest
from support import COUNTS_SIGNALS, TRAINWATCH, Terminal, is_alive, wait_until

from trainwatch.model import records

SAYS_ITS_PID = "print('pid', os.getpid(), 'ready', file=sys.stderr)\n"
needs_less = pytest.mark.skipif(not shutil.which("less"), reason="needs less")


def typed_into_a_shell(lab, job, after=""):
    terminal = Terminal(lab, ["env", "PS1=prompt> ", "TERM=xterm", "HISTFILE=", "bash", "--norc", "-i"], columns=900)
    terminal.expect("prompt> ")
    terminal.type(f"{shlex.join(lab.quietly(job, '--set=mute=stall'))} {after}\n")
    return terminal


def job_on(terminal):
    terminal.expect(" ready")
    return psutil.Process(int(terminal.screen.partition(" ready")[0].split()[-1]))


def wait_for_status(process, status):
    wait_until(lambda: process.status() == status, lambda: f"{status}, not {process.status()}")


def test_a_terminal_stays_a_terminal_with_the_same_bytes(lab):
    job = lab.script("print(os.isatty(0), os.isatty(1), os.isatty(2), os.get_terminal_size(), '\\x1b[31mred\\r\\n')")
    bare, watched = Terminal(lab, job, columns=77), Terminal(lab, lab.quietly(job), columns=77)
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


def test_ctrl_c_repeats_an_open_incident_below_the_traceback(lab):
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


@pytest.mark.parametrize(("before", "line"), [([], "os.setpgrp()"), (["timeout", "1h"], "pass")])
def test_a_job_that_makes_itself_a_group_leader_keeps_the_terminal(lab, before, line):
    terminal = typed_into_a_shell(lab, [*before, *lab.script(f"{line}; print('got', input('resume? '))")])
    terminal.expect("resume? ")
    terminal.type("yes\n")
    terminal.expect("got yes")


def test_a_script_can_end_its_own_group(lab):
    terminal = typed_into_a_shell(lab, ["sh", "-c", "sleep 600 & echo $! >helper; kill -TERM -$$"], "; echo status $?")
    terminal.expect("status 143")
    wait_until(lambda: not is_alive(int(lab.read("helper"))))


def test_the_shells_job_control_reaches_the_job(lab):
    terminal = typed_into_a_shell(lab, lab.script(SAYS_ITS_PID + "time.sleep(600)"), "&")
    job = job_on(terminal)
    lab.helper("signal-deputy")
    for name, status in [("STOP", psutil.STATUS_STOPPED), ("CONT", psutil.STATUS_SLEEPING)]:
        terminal.type(f"kill -{name} %1\n")
        wait_for_status(job, status)
    terminal.type("kill -KILL %1\n")
    wait_until(lambda: not is_alive(job.pid))


@pytest.mark.parametrize("to", ["front", "front's group", "every process"])
def test_a_signal_arrives_once_on_a_terminal_too(lab, to):
    terminal = Terminal(lab, lab.watching(lab.script(COUNTS_SIGNALS)))
    terminal.expect("ready")
    front, others = (
        terminal.process.pid,
        [lab.helper(name).pid for name in ("signal-witness", "signal-deputy", "job.py")],
    )
    lab.let_watch_for(0.3)
    for pid in {"front": [front], "front's group": [-front], "every process": [*others, front]}[to]:
        os.kill(pid, signal.SIGTERM)
    terminal.expect("got SIGTERM")
    terminal.process.send_signal(signal.SIGALRM)  # Front keeps the order, so a second copy would come first.
    terminal.expect("got SIGALRM")
    assert terminal.screen.count("got SIGTERM") == 1


def test_the_job_outlives_a_front_that_alone_is_killed(lab):
    terminal = typed_into_a_shell(lab, lab.script(SAYS_ITS_PID + "wait_to_be_watched(); train()"), "&")
    job_on(terminal)
    deputy = lab.helper("signal-deputy")
    lab.helper("trainwatch-front").kill()
    wait_until(lambda: not is_alive(deputy.pid))
    lab.say_enough()
    terminal.expect("step 5")


def test_a_job_that_is_brought_to_the_foreground_while_it_runs_gets_the_terminal(lab):
    terminal = typed_into_a_shell(lab, lab.script(SAYS_ITS_PID + "wait_to_be_watched(); print('got', input())"), "&")
    job_on(terminal)
    terminal.type("fg\n")
    front = lab.helper("trainwatch-front").pid
    wait_until(lambda: terminal.foreground() == front)
    lab.say_enough()
    terminal.type("yes\n")
    terminal.expect("got yes")


def test_ctrl_z_stops_a_whole_pipeline(lab):
    terminal = typed_into_a_shell(lab, lab.script(SAYS_ITS_PID + "print('got', input())"), "| cat")
    job = job_on(terminal)
    lab.helper("signal-deputy")
    terminal.type("\x1a")
    terminal.expect("Stopped")
    terminal.type("fg\n")
    wait_for_status(job, psutil.STATUS_SLEEPING)
    terminal.type("yes\n")
    terminal.expect("got yes")


def test_ctrl_z_does_not_leave_a_job_stopped_where_there_is_no_shell(lab):
    terminal = Terminal(lab, lab.watching(lab.script(SAYS_ITS_PID + "print('got', input())")))
    job_on(terminal)
    terminal.type("\x1ayes\n")
    terminal.expect("got yes")


@needs_less
def test_a_pager_at_the_end_of_the_pipeline_gets_the_keys(lab):
    job = lab.script("print('\\n'.join(f'row {n}.' for n in range(80)), flush=True); time.sleep(600)")
    terminal = typed_into_a_shell(lab, job, "| less")
    terminal.expect("row 20.")
    lab.let_watch_for(0.3)
    terminal.type(" ")
    terminal.expect("row 50.")


@pytest.mark.parametrize(
    ("source", "shows"),
    [
        pytest.param("os.system('seq 1000 | less')", "29", marks=needs_less, id="less"),
        pytest.param(
            "import curses; curses.wrapper(lambda screen: [screen.addstr('press'), screen.getkey()])", "press"
        ),
    ],
)
def test_a_full_screen_program_gets_single_keys_and_leaves_the_terminal_as_it_was(lab, source, shows):
    lab.env["TERM"] = "xterm"
    terminal = Terminal(lab, lab.quietly(lab.script(f"input('go? '); {source}; print('got', input('went on'))")))
    terminal.expect("go? ")
    modes = terminal.modes()
    terminal.type("\n")
    terminal.expect(shows)
    terminal.type("q")
    terminal.expect("went on")
    assert terminal.modes() == modes
    terminal.type("yes\n")
    terminal.expect("got yes")


def test_what_is_typed_ahead_is_left_for_the_shell(lab):
    terminal = typed_into_a_shell(lab, lab.script(SAYS_ITS_PID + "wait_to_be_watched()"))
    job_on(terminal)
    terminal.type("echo $((6 * 7)) ahead\n")
    lab.let_start()
    terminal.expect("42 ahead")


def test_as_a_containers_first_process_ctrl_c_reaches_the_job_once(lab):
    unshare = ["unshare", "--user", "--map-root-user", "--pid", "--fork", "--mount-proc"]
    if lab.complete([*unshare, "true"]).returncode:
        pytest.skip("this machine allows no PID namespace")
    master, slave = os.openpty()
    outer = lab.start([*unshare, "setsid", "--ctty", *lab.watching(lab.script(COUNTS_SIGNALS))], stdin=slave)
    lab.wait_for("ready", "out.log")
    lab.let_watch_for(0.3)
    os.write(master, b"\x03")
    wait_until(lambda: lab.recorded(records.Interrupted))
    psutil.Process(outer.pid).children()[0].send_signal(signal.SIGALRM)
    lab.wait_for("ALRM", "out.log")
    assert lab.read("out.log").count("SIGINT") == 1
    os.close(master)
    os.close(slave)


def test_curses_gets_single_keys_again_after_ctrl_z_and_fg(lab):
    source = "import curses; print('got', curses.wrapper(lambda screen: [screen.addstr('press'), screen.getch()][1]))"
    terminal = typed_into_a_shell(lab, lab.script(SAYS_ITS_PID + source))
    job = job_on(terminal)
    terminal.expect("press")
    terminal.type("\x1a")
    terminal.expect("Stopped")
    terminal.type("fg\n")
    wait_for_status(job, psutil.STATUS_SLEEPING)
    terminal.expect("press", times=2)
    terminal.type("q")
    terminal.expect("got ")
