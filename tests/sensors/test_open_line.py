"""Each of our messages begins on a line of its own, and leaves no empty one."""

import os

import pytest
from rich.console import Console
from rich.live import Live

from trainwatch.config.settings import Settings
from trainwatch.parse.redact import Redactor
from trainwatch.sensors.followed_files import LogFiles
from trainwatch.sensors.output import Tap
from trainwatch.sensors.watched_job import WatchedJob


@pytest.mark.parametrize("is_redrawn", [True, False])
def test_a_bar_that_is_redrawn_between_two_messages_is_ended_again(is_redrawn):
    read_end, write_end = os.pipe()
    with open(read_end), open(write_end, "wb", 0) as job_output:
        tap = Tap(read_end, "pipe", Redactor())
        job = WatchedJob(Settings(), Redactor(), None, None, LogFiles(Redactor()), taps=[tap])
        job_output.write(b"\r 10%| 1/10")
        tap.read()
        assert job.take_margins() == (b"\n", b"")
        if is_redrawn:
            job_output.write(b"\r 20%| 2/10")
        assert job.take_margins() == (b"\n" * is_redrawn, b"")


def test_room_is_left_for_the_lines_that_a_real_rich_display_erases():
    read_end, write_end = os.pipe()
    with open(read_end), open(write_end, "w") as job_output:
        tap = Tap(read_end, "pipe", Redactor())
        job = WatchedJob(Settings(), Redactor(), None, None, LogFiles(Redactor()), taps=[tap])
        console = Console(file=job_output, force_terminal=True, force_interactive=True, _environ={"TERM": "xterm"})
        with Live("one\ntwo\nthree", console=console, auto_refresh=False, redirect_stdout=False) as live:
            live.refresh()
            live.refresh()
            tap.read()
            assert job.take_margins() == (b"\n", b"\n\n")
        tap.read()
        job_output.write("done\n")
        job_output.flush()
        tap.read()
        assert job.take_margins() == (b"", b"")
