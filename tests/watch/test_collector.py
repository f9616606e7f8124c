"""The collector reads each sensor on its schedule, and one that fails or hangs does not affect the others."""

import os
import threading

import pytest
from support import wait_until

from trainwatch.config.settings import Settings
from trainwatch.model.records import Output, SensorState
from trainwatch.parse.redact import Redactor
from trainwatch.sensors.followed_files import LogFiles
from trainwatch.sensors.registry import SENSORS
from trainwatch.sensors.sensor import Schedule, Sensor
from trainwatch.sensors.stacks import StackDumper
from trainwatch.sensors.tree import Tree
from trainwatch.sensors.watched_job import WatchedJob
from trainwatch.watch import collector as collector_module
from trainwatch.watch.collector import Collector

AWAITED = Schedule(is_awaited=True, wait_s=60)


@pytest.fixture
def job():
    redactor = Redactor()
    dumper = StackDumper(None, enabled=False, attached=False, redactor=redactor)
    return WatchedJob(Settings(), redactor, Tree(os.getpid(), redactor), dumper, LogFiles(redactor))


def sensor(name, schedule=AWAITED, before_read=lambda sample_number: None):
    """Returns a sensor class whose one record for each read holds its name and the sample's number."""

    def read(self, sample_number):
        before_read(sample_number)
        yield Output(name, [str(sample_number)])

    return type(name, (Sensor,), {"name": name, "schedule": schedule, "read": read})


def reads_in(records):
    return [f"{record.source}{record.lines[0]}" for record in records if isinstance(record, Output)]


def states_in(records):
    return [(record.sensor, record.failure) for record in records if isinstance(record, SensorState)]


def test_the_stored_names_and_the_order_of_the_sensors_do_not_change():
    assert [sensor.name for sensor in SENSORS][:6] == ["process", "log", "resource", "memory", "GPU", "context"]


def test_sensors_are_read_in_order_on_their_schedules_and_again_after_the_end(job):
    records = []
    sensors = [sensor("a"), sensor("b", AWAITED._replace(every_samples=2, first_sample=2, final_reads=2))]
    collector = Collector(job, records.append, sensors)
    for _ in range(3):
        collector.sample()
    collector.read_after_end()
    assert reads_in(records) == ["a1", "a2", "b2", "a3", "b3", "b3"]


def test_a_failure_is_reported_once_and_so_is_the_recovery(job):
    def fail_twice(sample_number):
        if sample_number <= 2:
            raise OSError("no such device")

    records = []
    collector = Collector(job, records.append, [sensor("a", before_read=fail_twice), sensor("b")])
    for _ in range(3):
        collector.sample()
    assert states_in(records) == [("a", "OSError: no such device"), ("a", None)]
    assert reads_in(records) == ["b1", "b2", "a3", "b3"]


def test_a_stuck_read_is_reported_and_never_issued_again(job, monkeypatch):
    monkeypatch.setattr(collector_module, "STUCK_AFTER_S", 0.0)
    records, released = [], threading.Event()
    stuck = sensor("a", Schedule(final_reads=1, wait_s=0.0), before_read=lambda _: released.wait(60))
    collector = Collector(job, records.append, [stuck, sensor("b")])
    collector.sample()
    collector.sample()
    collector.read_after_end()
    assert states_in(records) == [("a", "it does not return")]
    released.set()
    wait_until(lambda: "a1" in reads_in(records))
    assert reads_in(records) == ["b1", "b2", "a1"]


def test_a_sensor_with_no_news_is_read_only_at_the_end_or_until_it_has_recovered(job):
    def fail_once(sample_number):
        if sample_number == 2:
            raise OSError("bad message")

    records, news = [], iter([False, True, False, False])
    quiet = sensor("a", AWAITED._replace(final_reads=1), before_read=fail_once)
    quiet.may_have_news = lambda self: next(news)
    collector = Collector(job, records.append, [quiet])
    for _ in range(5):
        collector.sample()
    collector.read_after_end()
    assert reads_in(records) == ["a3", "a5"]
    assert states_in(records) == [("a", "OSError: bad message"), ("a", None)]
