"""Real trainwatch processes, real jobs and real terminals, for the tests."""

import contextlib
import fcntl
import glob
import json
import os
import re
import select
import shutil
import signal
import struct
import subprocess
import sys
import termios
import textwrap
import time
import uuid
from functools import cache
from pathlib import Path

import psutil
import pytest

from trainwatch.model import records
from trainwatch.store.recording import read_recording

TRAINWATCH = [sys.executable, "-m", "trainwatch"]
TESTS = Path(__file__).parent
STANDIN = TESTS / "nvml-standin"
DEADLINE_S = float(os.environ.get("TRAINWATCH_TEST_DEADLINE_S", 90))
AFTER_S = 1.5
NEW_WORK_S = 4
STOP_AFTER_S = 6
# The same logic on a clock that is shorter still.
FAST = ["--preset", "quick"] + [
    word
    for setting in [
        "sample_interval=0.1s",
        f"stall.after={AFTER_S}s",
        f"crash.settle={AFTER_S / 2}s",
        f"crash.window={AFTER_S}s",
        f"gpu.lost_after={AFTER_S}s",
        f"restart.stable_after={NEW_WORK_S}s",
        f"stall.new_work={NEW_WORK_S}s",
        f"stop.after={STOP_AFTER_S}s",
        "stop.grace=1s",
        "loss.hold=1s",
        # Tests run side by side, and slow each other down. Those on speed set their own.
        "speed.baseline=1h",
    ]
    for word in ("--set", setting)
]

# What every test job starts with. `going()` is true until the test says that it has seen enough.
PRELUDE = """\
import itertools, os, queue, random, signal, socket, subprocess, sys, threading, time
import multiprocessing as mp

def train(steps=5):
    for step in range(1, steps + 1):
        print("step", step, "loss", 1 / step, flush=True)
        time.sleep(0.05)

def going():
    return not os.path.exists("enough")

def wait_to_be_watched():
    while going():
        time.sleep(0.05)

"""


COUNTS_SIGNALS = """
    def note(number, frame):
        os.write(1, b"got %s\\n" % signal.Signals(number).name.encode())
    for name in ("INT", "TERM", "HUP", "USR1", "USR2", "ALRM"):
        signal.signal(getattr(signal, "SIG" + name), note)
    print("ready", flush=True)
    while going():
        time.sleep(0.02)
"""


def slow(*values, **options):
    """Returns a test's parameters for a case that only `scripts/test --all` runs."""
    return pytest.param(*values, marks=pytest.mark.slow, **options)


@cache
def other_pythons():
    """Returns one of each version that this machine has. All but the oldest and the newest are marked as slow."""
    pyenv = Path(os.environ.get("PYENV_ROOT", Path.home() / ".pyenv"))
    found = [*glob.glob(f"{pyenv}/versions/3.*/bin/python"), *(shutil.which(f"python3.{n}") for n in range(6, 16))]
    versions = {}
    for python in filter(None, found):
        version = re.match(rb"Python (3\.\d+)", subprocess.run([python, "-V"], capture_output=True).stdout)
        if version:
            versions.setdefault(version[1].decode(), python)
    in_order = sorted(versions, key=lambda version: int(version.partition(".")[2]))
    ends = in_order[:1] + in_order[-1:]
    return [(pytest.param if version in ends else slow)(versions[version], id=version) for version in in_order]


def wait_until(sign, what="the sign", deadline_s=DEADLINE_S):
    deadline = time.monotonic() + deadline_s
    while not (result := sign()):
        assert time.monotonic() < deadline, f"never came: {what() if callable(what) else what}"
        time.sleep(0.05)
    return result


def incident_type(incident):
    return f"{incident['kind']}.{incident['cause']}"


def settings(*assignments):
    return [word for assignment in assignments for word in ("--set", assignment)]


def assert_one_line(done, status, *parts):
    assert (done.returncode, done.stdout, done.stderr.count("\n")) == (status, "", 1), done.stderr
    assert all(part in done.stderr for part in ("trainwatch: error: ", *parts)), done.stderr


def is_alive(pid):
    try:
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


class Lab:
    """A folder to work in, which ends all processes that were started through it."""

    def __init__(self, folder):
        self.folder = folder
        self.run_folder = folder / "run"
        self._token = uuid.uuid4().hex
        self._children = []
        self.env = {name: value for name, value in os.environ.items() if not name.startswith("PYTHON")}
        self.env |= {"XDG_CONFIG_HOME": str(folder / "config"), "OMP_NUM_THREADS": "1", "LAB": self._token}
        self.env |= {"XDG_STATE_HOME": str(folder / "state"), "CUDA_VISIBLE_DEVICES": "", "NO_COLOR": "1"}
        self.env["PATH"] = f"{Path(sys.executable).parent}:{self.env['PATH']}"

    def script(self, source, name="job.py"):
        (self.folder / name).write_text(PRELUDE + textwrap.dedent(source))
        return [sys.executable, name]

    def line_marked(self, mark="# here", name="job.py"):
        return next(n for n, line in enumerate(self.read(name).splitlines(), 1) if mark in line)

    def use_gpus(self, library, state=""):
        """`library` is the folder of the built NVML stand-in."""
        (self.folder / "gpu.state").write_text(textwrap.dedent(state))
        self.env |= {"LD_LIBRARY_PATH": str(library), "NVML_STANDIN_STATE": str(self.folder / "gpu.state")}
        self.env["PYTHONPATH"] = str(STANDIN)
        del self.env["CUDA_VISIBLE_DEVICES"]

    def start(self, command, **options):
        with open(self.folder / "out.log", "ab") as out, open(self.folder / "err.log", "ab") as err:
            defaults = {"stdin": subprocess.PIPE, "stdout": out, "stderr": err, "start_new_session": True}
            self._children.append(
                subprocess.Popen(command, **{"cwd": self.folder, "env": self.env} | defaults | options)
            )
        return self._children[-1]

    def watching(self, command, *flags):
        return [*TRAINWATCH, "run", *FAST, "--out", str(self.run_folder), *flags, "--", *command]

    def quietly(self, command, *flags):
        return self.watching(command, "--quiet", *flags)

    def watch(self, command, *flags, **options):
        return self.start(self.watching(command, *flags), **options)

    def attach(self, pid, *flags):
        return self.start([*TRAINWATCH, "attach", *FAST, "--out", str(self.run_folder), *flags, str(pid)])

    def complete(self, command, **options):
        defaults = {"cwd": self.folder, "env": self.env, "capture_output": True, "timeout": DEADLINE_S}
        return subprocess.run(command, **defaults | options)

    def cli(self, *arguments, **options):
        return self.complete([*TRAINWATCH, *map(str, arguments)], text=True, **options)

    def read(self, name):
        path = self.folder / name
        return path.read_text(errors="replace") if path.exists() else ""

    def wait_for(self, text, name="err.log"):
        wait_until(lambda: text in self.read(name), lambda: f"{text!r} in {self.read(name)[-2000:]!r}")

    def incidents(self):
        return [json.loads(path.read_text()) for path in sorted(self.run_folder.glob("incidents/*.json"))]

    def incident(self):
        return wait_until(self.incidents, lambda: f"an incident. {self.read('err.log')[-2000:]}")[0]

    def recorded(self, kind):
        journals = [
            journal for journal in sorted(self.run_folder.glob("recording/*/journal.jsonl")) if journal.stat().st_size
        ]
        return (
            [record for record in read_recording(journals[0].parent)[1] if isinstance(record, kind)] if journals else []
        )

    def lines_read(self):
        return [line for record in self.recorded(records.Output) for line in record.lines]

    def let_watch_for(self, seconds, known_incidents=0):
        """Until the watcher's own record shows that it has watched that much longer, or a new incident opens."""

        def ticks():
            time.sleep(0.3)
            return self.recorded(records.Tick)

        began = wait_until(ticks, "a recording")[-1].t
        wait_until(
            lambda: self.incidents()[known_incidents:] or ticks()[-1].t > began + seconds, "more of the recording"
        )

    def let_start(self):
        """A job that calls `wait_to_be_watched()`. On a busy machine a short one is over before the first sample."""
        self.let_watch_for(0.5)
        self.say_enough()

    def say_enough(self):
        (self.folder / "enough").touch()

    def processes(self):
        found = []
        for process in psutil.process_iter():
            with contextlib.suppress(psutil.Error):
                if process.environ().get("LAB") == self._token:
                    found.append(process)
        return found

    def helper(self, word):
        """One of trainwatch's own processes, by a word of its command line."""

        def find():
            with contextlib.suppress(psutil.Error):
                return [process for process in self.processes() if word in process.cmdline()]

        return wait_until(find, word)[0]

    def close(self):
        while processes := self.processes():
            for process in processes:
                with contextlib.suppress(psutil.Error):
                    process.kill()
        for child in self._children:
            child.kill()
            with contextlib.suppress(OSError), child:
                pass


class Terminal:
    """A controlling terminal, as a user has it."""

    def __init__(self, lab, command, columns=100):
        self.screen = ""
        self._master, slave = os.openpty()
        self.resize(columns)
        self.process = lab.start(command, stdin=slave, stdout=slave, stderr=slave, preexec_fn=self._take_control)
        os.close(slave)

    @staticmethod
    def _take_control():
        fcntl.ioctl(0, termios.TIOCSCTTY, 0)
        signal.signal(signal.SIGINT, signal.SIG_DFL)  # a shell that starts the tests with & ignores it

    def resize(self, columns):
        fcntl.ioctl(self._master, termios.TIOCSWINSZ, struct.pack("4H", 30, columns, 0, 0))

    def type(self, text):
        os.write(self._master, text.encode())

    def expect(self, text, times=1):
        wait_until(lambda: self._read().count(text) >= times, lambda: f"{text!r} on {self.screen!r}")

    def finish(self):
        wait_until(lambda: (self._read(), self.process.poll())[1] is not None, lambda: f"the end of {self.screen!r}")
        self._read()
        return self.process.returncode

    def modes(self):
        return termios.tcgetattr(self._master)

    def foreground(self):
        return os.tcgetpgrp(self._master)

    def hang_up(self):
        os.close(self._master)

    def _read(self):
        with contextlib.suppress(OSError):
            while select.select([self._master], [], [], 0)[0] and (data := os.read(self._master, 1 << 16)):
                self.screen += data.decode(errors="replace")
        return self.screen
