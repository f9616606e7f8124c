"""A recording stays within its size, and can be read after it was damaged."""

import random

from trainwatch.model import records
from trainwatch.store.recording import Recorder, read_recording, recordings_of

CAP = 10**6
INFO = records.ProcessInfo(7, 1, 1, 7, "python", ("python",))


def record(run, samples, protect_at=None):
    recorder = Recorder(run, "host", CAP)
    chance = random.Random(0)
    recorder.write([records.Started("run", 7, ["python"], {})])
    for t in range(1, samples + 1):
        sample = records.Sample([records.Usage(7, "R", t, 1, 1)], [INFO] * (t == 1), t=t)
        recorder.write([sample, records.Output("out", [chance.randbytes(2000).hex()], t=t + 0.5)])
        if t == protect_at:
            recorder.protect()
    return recordings_of(run)[0]


def samples_in(folder):
    return [entry for entry in read_recording(folder)[1] if isinstance(entry, records.Sample)]


def test_a_long_recording_stays_under_its_cap_and_keeps_the_time_around_an_incident(tmp_path):
    folder = record(tmp_path, 3000, protect_at=1000)
    assert sum(path.stat().st_size for path in folder.iterdir()) <= CAP
    samples = samples_in(folder)
    kept = {sample.t for sample in samples}
    assert {990, 1000, 1010, 3000} <= kept and 2000 not in kept
    assert all(sample.described == [INFO] for sample in samples if sample.t - 1 not in kept)


def test_torn_lines_unknown_records_and_a_damaged_segment_are_skipped(tmp_path):
    folder = record(tmp_path, 200)
    first, *_, last = sorted(folder.glob("samples-*"))
    first.write_bytes(first.read_bytes()[:5000])
    with open(last, "ab") as file:
        file.write(b'{"type":"from_a_later_release","t":201}\n{"type":"sample","t":20')
    kept = [sample.t for sample in samples_in(folder)]
    assert kept[-100:] == list(range(101, 201))
