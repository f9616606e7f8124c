"""The sensors for memory and speed leave out nothing for good in a job of 90 ranks with 7 workers each."""

from collections import Counter

import pytest

from trainwatch.model.records import ProcessInfo
from trainwatch.model.usage import ProcessUsage
from trainwatch.sensors import usage
from trainwatch.sensors.delays import worth_reading
from trainwatch.sensors.held_output import EMPTY_BUFFERS_PER_READ, HeldOutput

FIRST = 1 << 23  # No real process has a pid this large.
RANKS = [ProcessInfo(FIRST + 8 * rank, 0, 1, 1, "python", (), True, rank=rank) for rank in range(90)]
WORKERS = [
    ProcessInfo(rank.pid + number, 0, rank.pid, 1, "pt_data_worker", (), True, forked=True)
    for rank in RANKS
    for number in range(1, 8)
]


class ScriptedSensor(usage.UsageReader):
    def __init__(self):
        super().__init__()
        self.sizes = {}

    def _usage_of(self, process):
        return ProcessUsage(process.pid, self.sizes.get(process.pid, 0))


def test_every_worker_has_its_turn_and_one_that_grows_fast_is_then_read_every_time():
    sensor, leaker, seen = ScriptedSensor(), WORKERS[400].pid, []
    for size in range(0, 20 * 10**8, 10**8):
        sensor.sizes[leaker] = size
        reading = sensor.read([*RANKS, *WORKERS], None)
        seen += [process.private_bytes == size for process in reading.processes if process.pid == leaker]
    assert seen[usage.READS_PER_ROUND :] == [True] * (20 - usage.READS_PER_ROUND)
    assert "of 630, 79 are read at a time" in " ".join(reading.unseen)


def test_the_delays_of_every_rank_and_of_a_worker_of_each_are_read():
    chosen = worth_reading([*RANKS, *WORKERS])
    assert [process for process in chosen if not process.forked] == RANKS
    assert [process.parent for process in chosen if process.forked] == [rank.pid for rank in RANKS]


def test_the_cache_of_zfs_counts_as_free_down_to_its_smallest_size():
    arcstats = b"name type data\nc_min    4    1024\nsize    4    5120\nhdr_size    4    7\n"
    meminfo = b"MemTotal: 16 kB\nMemAvailable: 2 kB\n"
    assert usage.machine_headroom(meminfo, usage.reclaimable_in_zfs(arcstats)).room_bytes == 6144
    assert usage.machine_headroom(meminfo, usage.reclaimable_in_zfs(b"")).room_bytes == 2048


@pytest.mark.parametrize(("copied_bytes", "measurements"), [(0, 7), (10**6, 20)], ids=["nothing", "a megabyte"])
def test_page_maps_are_read_less_often_only_while_nothing_is_copied(monkeypatch, copied_bytes, measurements):
    measured = []

    def measure(pages):
        measured.append(pages)
        return 10**9 - copied_bytes * measured.count(pages)

    monkeypatch.setattr(usage.CowPages, "measure", measure)
    sensor = ScriptedSensor()
    for _ in range(20):
        sensor.read([RANKS[0], *WORKERS[:2]], None)
    assert len(measured) == measurements


def test_the_buffer_of_a_pools_parent_is_read_every_time_and_each_forks_in_turn(monkeypatch):
    parent = ProcessInfo(FIRST, 0, 1, 1, "python", (), True)
    forks = [ProcessInfo(FIRST + number, 0, FIRST, 1, "python", (), True, forked=True) for number in range(1, 73)]
    read = []
    monkeypatch.setattr(HeldOutput, "_read", lambda self, process, processes: read.append(process) or [])
    held, rounds = HeldOutput(-1, [], None), len(forks) // EMPTY_BUFFERS_PER_READ
    for _ in range(rounds):
        held.read([parent, *forks])
    assert Counter(read) == {parent: rounds} | dict.fromkeys(forks, 1)
