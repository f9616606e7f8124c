import glob
import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest
from support import settings, wait_until

from trainwatch.model.records import Steps

TRAINS = """
    import torch
    model = torch.nn.Linear(2, 1)
    optimizer = torch.optim.Adam(model.parameters())
    step = {step}
    for _ in range(7):
        model(torch.ones(2)).sum().backward(); step()
    print("trained", flush=True); input()
"""


def other_pythons():
    """One of each version that this machine has."""
    pyenv = Path(os.environ.get("PYENV_ROOT", Path.home() / ".pyenv"))
    found = [*glob.glob(f"{pyenv}/versions/3.*/bin/python"), *(shutil.which(f"python3.{n}") for n in range(6, 16))]
    versions = {}
    for python in filter(None, found):
        version = re.match(rb"Python (3\.\d+)", subprocess.run([python, "-V"], capture_output=True).stdout)
        if version:
            versions.setdefault(version[1].decode(), python)
    return [pytest.param(python, id=version) for version, python in sorted(versions.items())]


def test_a_compiled_optimizer_step_gives_the_same_graphs_as_bare(lab):
    source = TRAINS.format(step="torch.compile(optimizer.step, backend=lambda graph, _: print(graph.code) or graph)")
    job = lab.script(source)
    bare, watched = (lab.complete(each, input=b"\n") for each in (job, lab.watching(job)))
    assert b"def forward" in bare.stdout
    assert (watched.returncode, watched.stdout) == (0, bare.stdout)


def test_optimizer_steps_are_counted(lab):
    lab.watch(lab.script(TRAINS.format(step="optimizer.step")), "--set", "stall.at_start=80s")
    lab.wait_for("trained", "out.log")
    lab.let_watch_for(0.3)
    assert max(count for each in lab.recorded(Steps) for count in each.counts.values()) == 7


def test_steps_are_counted_where_torch_has_no_hooks(lab):
    """As before torch 2.0, whose optimizers all derive from one class in this module."""
    package = lab.folder / "torch" / "optim"
    package.mkdir(parents=True)
    (package.parent / "__init__.py").write_text("from . import optim")
    (package / "__init__.py").write_text("from .optimizer import Optimizer; from . import sgd")
    (package / "sgd.py").touch()
    (package / "optimizer.py").write_text("class Optimizer: pass")
    job = """
        import torch
        class Descent(torch.optim.Optimizer):
            def step(self, closure):
                return closure()
        optimizer = Descent()
        print("returned", sum(optimizer.step(lambda: 2) for _ in range(7)), flush=True); input()
    """
    lab.watch(lab.script(job), "--set", "stall.at_start=80s")
    lab.wait_for("returned 14", "out.log")
    wait_until(lambda: [list(each.counts.values()) for each in lab.recorded(Steps)][-1:] == [[7]])


def test_the_probe_leaves_no_trace_and_the_users_sitecustomize_still_runs(lab):
    (lab.folder / "site").mkdir()
    (lab.folder / "site" / "sitecustomize.py").write_text("MARK = 'theirs'")
    job = lab.script("import sitecustomize; print(sitecustomize.MARK, sys.path, 'torch' in sys.modules)")
    env = lab.env | {"PYTHONPATH": str(lab.folder / "site")}
    bare, watched = (lab.complete(each, env=env) for each in (job, lab.watching(job, "--quiet")))
    assert b"theirs" in bare.stdout
    assert (watched.stdout, watched.stderr) == (bare.stdout, b"")


@pytest.mark.parametrize(("flags", "dumps"), [([], True), (["--no-probe"], False)])
def test_a_crash_shows_its_stack_with_the_probe(lab, flags, dumps):
    done = lab.complete(lab.watching(lab.script("import ctypes; ctypes.string_at(0)"), *flags))
    assert (done.returncode, b"job.py" in done.stderr.partition(b"Fatal Python error")[2]) == (-11, dumps)


@pytest.mark.parametrize("python", other_pythons())
def test_the_job_may_use_any_python(lab, python):
    lab.script("""
        def upload(ours):
            ours.recv(1)  # here
        ours, theirs = socket.socketpair()
        threading.Thread(target=time.sleep, args=[600]).start()
        thread = threading.Thread(target=upload, args=[ours])
        thread.start(); train(); thread.join()
    """)
    lab.watch([python, "job.py"])
    incident = lab.incident()
    place = (incident["culprit"]["file"], incident["culprit"]["line"])
    assert (incident["cause"], *place) == ("blocked_io", str(lab.folder / "job.py"), lab.line_marked())


@pytest.mark.parametrize("python", other_pythons())
def test_a_leak_and_a_crash_are_named_in_any_python(lab, python):
    lab.script("""
        import ctypes
        def main():
            kept = []
            while going():
                kept.append(b"x" * 500000)
                print("step", len(kept), "loss", 0.5)
                time.sleep(0.04)
            ctypes.string_at(0)  # here
        main()
    """)
    watcher = lab.watch([python, "job.py"], *settings("growth.hold=2.5s", "growth.patience=2.5s", "growth.from=15MB"))
    assert lab.incident()["culprit"]["variable"] == "kept"
    lab.say_enough()
    watcher.wait(60)
    assert (lab.incidents()[-1]["cause"], lab.incidents()[-1]["culprit"]["line"]) == ("native_crash", lab.line_marked())


def test_what_a_signal_handler_raises_inside_the_probe_reaches_the_job(lab):
    job = """
        def expire(*_):
            raise TimeoutError
        signal.signal(signal.SIGALRM, expire)
        lost = 0
        for _ in range(400):
            try:
                signal.setitimer(signal.ITIMER_REAL, 0.001)
                while signal.getitimer(signal.ITIMER_REAL)[0]:
                    sys.stdout.flush()
                time.sleep(0.2)
                lost += 1
            except TimeoutError:
                pass
        print("lost", lost)
    """
    assert lab.complete(lab.watching(lab.script(job)), text=True).stdout == "lost 0\n"


def test_optimizers_that_step_in_turn_are_one_step_and_a_later_one_is_other_work(lab):
    job = """
        import torch
        first, second, third = (torch.optim.SGD([torch.ones(1, requires_grad=True)], 0.1) for _ in range(3))
        for optimizer in [first, second] * 30 + [first] * 10 + [third] * 11:
            optimizer.step()
        while going():
            time.sleep(0.05)
    """
    lab.watch(lab.script(job))
    wait_until(
        lambda: (
            [(*each.counts.values(), *each.later_optimizers.values()) for each in lab.recorded(Steps)][-1:] == [(50, 1)]
        )
    )
