"""Tests reading many things of which some hang."""

import os
import time

import pytest

from trainwatch.sensors.blocking_reads import read_each, read_each_apart


@pytest.mark.job
@pytest.mark.parametrize("read", [read_each, read_each_apart])
def test_reads_that_hang_or_fail_cost_only_their_own_results(tmp_path, read):
    paths = [tmp_path / str(number) for number in range(9)]
    for path in paths[:3]:
        os.mkfifo(path)
    for path in paths[4:]:
        path.write_text(path.name)
    try:
        assert read(paths, lambda path: path.read_text(), 0.5) == {path: path.name for path in paths[4:]}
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


@pytest.mark.job
@pytest.mark.parametrize("read", [read_each, read_each_apart])
def test_a_bug_is_not_taken_for_a_hang(read):
    with pytest.raises(ZeroDivisionError):
        read([0], lambda item: 1 / item, 60)
