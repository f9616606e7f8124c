"""Each of our messages begins on a line of its own, and leaves no empty one."""

import os

import pytest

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
        assert job.take_open_line()
        if is_redrawn:
            job_output.write(b"\r 20%| 2/10")
        assert job.take_open_line() is is_redrawn
