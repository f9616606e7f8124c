"""Tests reading many things of which some hang."""

import os
import time

import pytest

from trainwatch.sensors.blocking_reads import read_each


def test_reads_that_hang_or_fail_cost_only_their_own_results(tmp_path):
    paths = [tmp_path / str(number) for number in range(9)]
    for path in paths[:3]:
        os.mkfifo(path)
    for path in paths[4:]:
        path.write_text(path.name)
    try:
        assert read_each(paths, lambda path: path.read_text(), 0.5) == {path: path.name for path in paths[4:]}
    finally:
        for path in paths[:3]:
            os.close(os.open(path, os.O_RDWR))


def test_a_read_that_needs_the_cpu_is_waited_for():
    def compute(item):
        until = time.thread_time() + 0.2
        while time.thread_time() < until:
            pass
        return item

    assert read_each([1], compute, 0.01) == {1: 1}


def test_a_bug_is_not_taken_for_a_hang():
    with pytest.raises(ZeroDivisionError):
        read_each([0], lambda item: 1 / item, 60)
