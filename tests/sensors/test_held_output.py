"""Output that a job's buffer holds back is read from outside, or else comes in blocks. Neither misleads."""

import subprocess

import pytest
from simulation import MAIN, Simulation, Source, running
from support import incident_type, other_pythons, wait_until

from trainwatch.model import records

PRINTS = """
    for step in range(300):
        print("step", step, "loss", 0.5, "\\u00e9" if step % 3 else "", "x" * 60)
        time.sleep(0.02)
    wait_to_be_watched()
"""


@pytest.mark.parametrize("python", other_pythons())
def test_each_line_is_read_before_it_is_written_and_only_once(lab, python):
    lab.env["PYTHONIOENCODING"] = "utf-8"
    lab.script(PRINTS)
    watcher = lab.watch([python, "job.py"], "--set=mute=any")
    wait_until(lambda: any(line.startswith("step 299 ") for line in lab.lines_read()))
    assert "step 299" not in lab.read("out.log")
    lab.say_enough()
    assert watcher.wait(60) == 0
    whole, written = [line for line in lab.lines_read() if line.endswith("x")], lab.read("out.log").splitlines()
    assert whole == [line for line in written if line in whole]


@pytest.mark.parametrize("line", ["python job.py | tee train.log", "python job.py | cat", "python job.py >train.log"])
def test_a_nan_that_is_never_flushed_is_found(lab, line):
    lab.script("""
        for step in range(1, 200):
            print("step", step, "loss", 1 / step if step < 20 else float("nan")); time.sleep(0.05)
        time.sleep(600)
    """)
    lab.watch(["sh", "-c", line], stdout=subprocess.PIPE)
    assert (incident_type(lab.incident()), lab.incident()["first_bad_step"]) == ("loss.non_finite", 20)


def test_what_goes_to_another_program_of_the_job_is_not_read(lab):
    lab.script("print('between the two of us'); print('ready', file=sys.stderr); wait_to_be_watched()")
    lab.watch(["sh", "-c", "python job.py | wc"], "--set=mute=any")
    lab.wait_for("ready")
    lab.let_watch_for(1)
    assert lab.lines_read() == ["ready"]


def test_without_the_probe_a_nan_is_found_in_the_blocks(lab):
    job = """
        for step in itertools.count(1):
            print("step", step, "loss", 1 / step if step < 20 else float("nan"), "." * 200); time.sleep(0.02)
    """
    lab.watch(lab.script(job), "--no-probe")
    assert (incident_type(lab.incident()), lab.incident()["first_bad_step"]) == ("loss.non_finite", 20)


@pytest.mark.parametrize(("is_block", "stalls"), [(True, 0), (False, 1)])
def test_steps_that_come_in_blocks_half_an_hour_apart_are_no_stall(is_block, stalls):
    source = Source("train.py", "for step in range(10**6):\n    loss.backward()\n    print(step, loss)")
    simulation = Simulation()
    for block in range(3):
        simulation.passes(1800 if block else 500, lambda: [running(MAIN, source.at("backward", "<module>"))])
        lines = [f"step {block * 10**4 + step} loss 0.5" for step in range(7)]
        simulation.feed(records.Output("stdout", lines, is_block=is_block))
    assert len(simulation.opened[:1]) == stalls
