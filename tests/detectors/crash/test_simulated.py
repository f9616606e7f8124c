"""A crash's verdict claims only what the records show."""

import pytest
from simulation import MAIN, Simulation, running

from trainwatch.model import records

LOST_PEER = "RuntimeError: [gloo/transport/tcp/pair.cc:534] Connection closed by peer [10.0.0.1]:{}"


def traceback(error, prefix=""):
    lines = ["Traceback (most recent call last):", '  File "/job/train.py", line 7, in <module>', "    main()", error]
    return [prefix + line for line in lines]


def crash_after(*events, status=1):
    """Each event is a record, or lines of output."""
    simulation = Simulation()
    simulation.passes(4, lambda: [running(MAIN)])
    for event in events:
        simulation.feed(records.Output("stderr", event) if isinstance(event, list) else event)
    simulation.feed(records.Ended(status))
    ((_, incident),) = simulation.opened
    return incident


def child(name):
    info = records.ProcessInfo(MAIN + 1, 0, MAIN, MAIN, name, ("python", "train.py"), True, forked=True)
    return records.Sample([records.Usage(pid, "R", 1, 10**9, 1) for pid in (MAIN, MAIN + 1)], [info])


@pytest.mark.parametrize(("steps_after", "is_quoted"), [(0, True), (3, False)])
def test_an_error_message_that_the_job_outlived_is_not_given_as_the_reason(steps_after, is_quoted):
    steps = [f"step {step} loss 0.5" for step in range(steps_after)]
    incident = crash_after(["run.sh: line 3: nvidia-smi: command not found", *steps])
    assert ("command not found" in incident.headline) == is_quoted


def test_an_error_message_does_not_hide_the_last_line():
    incident = crash_after(["run.sh: line 3: nvidia-smi: command not found", "the vocabulary is empty"])
    assert incident.evidence == ['Its output ended with "the vocabulary is empty".']


def test_a_buffer_that_is_flushed_at_the_exit_does_not_hide_the_reason():
    steps = records.Output("stdout", [f"step {step} loss 0.5" for step in range(100)])
    assert crash_after(["the vocabulary is empty"], steps).evidence[0] == (
        'Its output ended with "the vocabulary is empty", and in another stream with "step 99 loss 0.5".'
    )


def test_a_job_whose_output_was_not_seen_is_not_called_silent():
    assert crash_after(status=3).evidence == ["None of its output was seen."]


@pytest.mark.parametrize(
    ("error", "cause"),
    [
        ("RuntimeError: can't start new thread", "exception"),
        ("RuntimeError: pthread_create failed", "exception"),
        ("RuntimeError: the profiler is already running upstream", "exception"),
        ("RuntimeError: Error(s) in loading state_dict for Net", "exception"),
        ("RuntimeError: could not read the header", "exception"),
        ("FileExistsError: [Errno 17] File exists: 'out'", "exception"),
        ("safetensors.SafetensorError: Error while serializing: IoError", "disk_full"),
        ("sqlite3.OperationalError: disk I/O error", "disk_full"),
        ("RuntimeError: failed to write the index", "disk_full"),
    ],
)
def test_a_full_disk_explains_only_an_error_about_writing(error, cause):
    incident = crash_after(records.Resources([records.Space("/job", 0, 10**12)]), traceback(error))
    assert (incident.cause, incident.confidence) == (cause, "high" if cause == "exception" else "medium")


@pytest.mark.parametrize(("name", "advised"), [("pt_data_worker", True), ("python", False)])
@pytest.mark.parametrize("error", ["MemoryError", "OSError: [Errno 28] No space left on device: '/dev/shm/a'"])
def test_fewer_workers_are_advised_only_where_there_are_some(name, advised, error):
    assert ("workers" in " ".join(crash_after(child(name), traceback(error)).advice)) == advised


@pytest.mark.parametrize(("error", "line"), [("EOFError: Ran out of input", 7), ("EOFError", None)])
def test_a_file_that_ends_early_is_not_put_down_to_another_process(error, line):
    incident = crash_after(traceback(error))
    assert (incident.culprit and incident.culprit.line) == line
    assert ("connection" in incident.advice[0]) == (line is None)


@pytest.mark.parametrize(("events", "cause"), [([], "unknown"), ([child("python")], "killed")])
def test_status_137_is_a_signal_only_if_it_may_be_a_childs(events, cause):
    assert crash_after(*events, status=137).cause == cause


def test_only_a_lost_connection_is_said_to_come_of_another_ranks_failure():
    incident = crash_after(
        traceback("KeyError: 'label'", "[rank0]: "),
        traceback(LOST_PEER.format(1), "[rank1]: "),
        traceback("ZeroDivisionError: division by zero", "[rank2]: "),
    )
    assert incident.evidence == [
        "The errors of rank 1 say only that a peer was lost.",
        "Another error, which may have a cause of its own, came from rank 2.",
    ]


@pytest.mark.parametrize("prefix", ["[rank{}]: ", ""])
def test_the_one_failure_among_those_of_many_bystanders_is_found(prefix):
    errors = ["KeyError: 'label'" if rank == 60 else LOST_PEER.format(rank) for rank in range(90)]
    incident = crash_after(*(traceback(error, prefix.format(rank)) for rank, error in enumerate(errors)))
    assert "KeyError" in incident.headline


def test_all_of_720_ranks_are_counted_although_their_lines_are_interleaved():
    tracebacks = [traceback("KeyError: 'label'", f"[rank{rank}]: ") for rank in range(720)]
    incident = crash_after([line for lines in zip(*tracebacks, strict=True) for line in lines])
    assert incident.headline.startswith("720 ranks failed")
