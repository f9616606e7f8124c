"""The tree of real processes, whose stat files stay open from one sample to the next."""

import os
import signal
import subprocess

import pytest
from support import wait_until

from trainwatch.parse.redact import Redactor
from trainwatch.sensors import new_pids, procfs
from trainwatch.sensors import tree as tree_module
from trainwatch.sensors.new_pids import NewPids
from trainwatch.sensors.tree import Tree

pytestmark = pytest.mark.job
CHILDREN = 6


@pytest.fixture
def shell():
    script = "sleep 600 & " * CHILDREN + "echo ready; read line; exec sleep 600"
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen(["sh", "-c", script], start_new_session=True, **pipes) as process:
        process.stdout.readline()
        try:
            yield process
        finally:
            os.killpg(process.pid, signal.SIGKILL)


def states_in(tree):
    return {usage.pid: usage.state for usage in tree.sample().processes}


def settled(pid):
    tree = Tree(pid, Redactor())
    wait_until(lambda: tree.sample() and [process.name for process in tree.living] == ["sh", *["sleep"] * CHILDREN])
    return tree


def test_a_stop_an_exec_and_an_end_are_seen_and_nothing_else_changes_the_list(shell):
    tree = settled(shell.pid)
    living, child = tree.living, tree.living[1].pid
    os.kill(child, signal.SIGSTOP)
    wait_until(lambda: states_in(tree)[child] == "T")
    assert tree.living is living
    shell.stdin.close()
    wait_until(lambda: [(info.pid, info.name) for info in tree.sample().described] == [(shell.pid, "sleep")])
    os.kill(child, signal.SIGKILL)
    wait_until(lambda: states_in(tree).get(child, "Z") == "Z")
    assert child not in [process.pid for process in tree.living]


def test_only_some_files_stay_open_and_none_outlives_the_tree(shell, monkeypatch):
    monkeypatch.setattr(tree_module, "MAX_FILES_KEPT_OPEN", procfs.KeptOpen.count + 3)
    tree = settled(shell.pid)
    paths = {f"/proc/{process.pid}/stat" for process in tree.living}

    def kept_open():
        return paths.intersection(procfs.targets_of(os.getpid(), 10**6).values())

    assert 3 <= len(kept_open()) < len(paths)
    del tree
    assert not kept_open()


def test_the_last_pids_of_one_read_are_tried_again_at_the_next(monkeypatch):
    last_pids = iter([b"100", b"150", b"150", b"150"])
    monkeypatch.setattr(new_pids.procfs, "read_line", lambda path: next(last_pids))
    pids = NewPids()
    pids.since_last_read(at_most=1000)
    assert 101 in pids.since_last_read(at_most=1000)
    assert list(pids.since_last_read(at_most=1000)) == list(range(151 - new_pids.TRIED_AGAIN, 151))
    assert not pids.since_last_read(at_most=1000)
