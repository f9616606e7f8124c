"""A call that fails on one of the watcher's queues is reported once, and later calls still run."""

from trainwatch.concurrency import SerialQueue
from trainwatch.config.settings import Settings
from trainwatch.watch.sinks import Sinks
from trainwatch.watch.watcher_spec import WatcherSpec


def test_each_type_of_exception_is_reported_once_and_later_calls_run():
    failures, done = [], []
    queue = SerialQueue("test", lambda name, error: failures.append((name, type(error))))
    for work in (lambda: 1 / 0, lambda: 2 / 0, lambda: {}["key"], lambda: done.append(True)):
        queue.add(work)
    assert queue.finish(60)
    assert failures == [("test", ZeroDivisionError), ("test", KeyError)]
    assert done == [True]


def test_the_queue_survives_a_report_that_fails_too():
    queue = SerialQueue("test", lambda name, error: 1 / 0)
    queue.add(lambda: 1 / 0)
    assert queue.finish(60)


def test_the_user_is_warned_once_of_a_bug_on_the_thread_that_writes_incidents(tmp_path, monkeypatch, capfd):
    monkeypatch.setattr("trainwatch.store.incidents.IncidentFiles.of_this_attempt", lambda _: 1 / 0)
    spec = WatcherSpec(["python"], Settings(), bytes(tmp_path), py_spy=None, quiet=False)
    sinks = Sinks(spec, spec.started("run", 1, "/", []), lambda: (b"", b""), lambda request: None)
    for _ in range(2):
        assert sinks.shared_incidents(60) == []
    sinks.close(60, is_restarting=False)
    assert capfd.readouterr().err.count("incidents thread (ZeroDivisionError") == 1
