import os
import subprocess
import sys

import pytest

from trainwatch.cli.main import main
from trainwatch.sensors import process_table, procfs


@pytest.fixture
def cli(tmp_path, monkeypatch, capfd):
    """Returns a function that runs a trainwatch command in this process, with `tmp_path` as its working directory."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path / "config"))
    monkeypatch.delenv("TRAINWATCH_NOTIFY", raising=False)
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "state"))
    # Other tests have jobs too. Those of this test's `lab` have its state folder.
    ours, users_pids = str(tmp_path / "state"), process_table.users_pids
    monkeypatch.setattr(
        process_table,
        "users_pids",
        lambda: [pid for pid in users_pids() if procfs.environment_of(pid).get("XDG_STATE_HOME") == ours],
    )
    # Either of these would take pytest's own process with it.
    monkeypatch.setattr("trainwatch.job.planner.hand_over", lambda *_, **__: pytest.fail("the job was started"))
    # A child that a command forks must really end, or it would go on to run the other tests.
    own_pid, exit_at_once = os.getpid(), os._exit
    monkeypatch.setattr(os, "_exit", lambda status: (sys.exit if os.getpid() == own_pid else exit_at_once)(status))

    def run(*arguments):
        monkeypatch.setattr(sys, "argv", ["trainwatch", *map(str, arguments)])
        with pytest.raises(SystemExit) as exited:
            main()
        return subprocess.CompletedProcess(arguments, exited.value.code, *capfd.readouterr())

    return run
