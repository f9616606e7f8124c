"""`replay` says what a recording lacks, and says nothing of one that is whole."""

import gzip
import random
import shutil

import msgspec
import pytest
from support import TESTS, wait_until

from trainwatch.config.settings import Settings
from trainwatch.model import records
from trainwatch.store.recording import Recorder, read_recording, recordings_in
from trainwatch.watch.gaps import Gaps

SETTINGS = Settings()


def record(run, times=range(1, 101), cap=10**6, has_end=True, meanwhile=lambda recorder, t: None):
    """With the default cap, it comes to three segments and loses none."""
    recorder, chance = Recorder(run, "host", cap), random.Random(0)
    recorder.write([records.Started("run", 7, ["python"], msgspec.to_builtins(SETTINGS))])
    for t in times:
        recorder.write([records.Tick(t, t=t), records.Output("out", [chance.choice("ab") * 6000], t=t + 0.5)])
        meanwhile(recorder, t)
    if has_end:
        recorder.write([records.Ended(0, t=t + 1)])
        recorder.close()
    return recorder.folder


def lacks(folder, is_being_written=False):
    gaps = Gaps()
    for _ in gaps.follow(read_recording(folder, gaps.damage)[1], SETTINGS):
        pass
    return "; ".join(gaps.in_words(is_being_written))


def segment(folder, number):
    return folder / f"samples-{number:06}.jsonl.gz"


def change(path, edit):
    path.write_bytes(edit(path.read_bytes()))


def insert(folder, line):
    change(segment(folder, 2), lambda data: data + gzip.compress(line))


DAMAGE = {
    "samples-000002.jsonl.gz is cut off": lambda folder: change(segment(folder, 2), lambda data: data[:-20]),
    "samples-000001.jsonl.gz is cut off or damaged": lambda folder: segment(folder, 1).write_text("garbage"),
    "samples-000003.jsonl.gz is empty": lambda folder: segment(folder, 3).write_text(""),
    "1 segment is missing": lambda folder: segment(folder, 3).unlink(),
    "3 segments are missing": lambda folder: [file.unlink() for file in folder.glob("samples-*")],
    "1 damaged line could not be read": lambda folder: insert(folder, b'{"type":"tick","t"\n'),
    "samples-000002.jsonl.gz is cut off;": lambda folder: insert(folder, b'{"type":"tick","t"'),
    "journal.jsonl is cut off": lambda folder: change(folder / "journal.jsonl", lambda data: data.splitlines(True)[0]),
}


@pytest.mark.parametrize("said", DAMAGE)
def test_damage_is_named_and_the_result_is_not_a_plain_all_clear(lab, said):
    DAMAGE[said](record(lab.run_folder))
    done = lab.cli("replay", "run")
    assert (done.returncode, done.stderr.count("warning"), said in done.stderr.replace("\n", ";")) == (0, 1, True)
    assert "incomplete" in done.stdout and "no incidents" not in done.stdout


def test_a_complete_recording_with_records_of_a_later_release_gets_no_warning(lab):
    insert(record(lab.run_folder), b'\n{"type":"from_a_later_release","t":60}\n')
    done = lab.cli("replay", "run")
    assert (done.stdout, done.stderr) == ("trainwatch: replayed run: no incidents\n", "")


def test_segments_deleted_for_the_size_limit_are_told_from_missing_ones(tmp_path):
    folder = record(tmp_path, range(1, 2000), cap=20_000)
    assert "segments to stay under recording.max_size" in lacks(folder) and "missing" not in lacks(folder)
    (folder / "manifest.json").unlink()
    assert "are missing, perhaps dropped" in lacks(folder)


def test_records_that_could_not_be_written_are_counted(tmp_path):
    def fail_once(recorder, t):
        if t == 10:
            recorder.folder.rename(tmp_path / "away")
            with pytest.raises(OSError):
                recorder.write([records.Tick(t, t=t + 0.7)])
            (tmp_path / "away").rename(recorder.folder)
            recorder.note_lost(2)

    assert lacks(record(tmp_path, meanwhile=fail_once)).startswith("3 records could not be written")


@pytest.mark.parametrize(("pause_s", "said"), [(60, "there are no samples for 60 s from 10 s into the run"), (15, "")])
def test_a_long_time_without_samples_is_a_gap_and_a_hiccup_is_not(tmp_path, pause_s, said):
    assert lacks(record(tmp_path, [*range(1, 11), 10 + pause_s])) == said


def test_half_a_last_line_is_damage_only_once_the_writer_is_gone(tmp_path):
    folder = record(tmp_path, has_end=False)
    change(folder / "samples-000003.jsonl", lambda data: data[:-50])
    assert lacks(folder, is_being_written=True) == ""
    assert lacks(folder) == "samples-000003.jsonl is cut off; it stops 100 s into the run, before the job's end"


def test_a_run_that_goes_on_gets_no_warning_nor_once_it_has_ended(lab):
    job = lab.watch(lab.script("train(); wait_to_be_watched()"))
    wait_until(lambda: lab.recorded(records.Tick))
    during = lab.cli("replay", "run", "--preset", "default")
    lab.say_enough()
    job.wait(60)
    lab.complete(lab.watching(["true"]))
    after = lab.cli("replay", "run", "--preset", "default")
    assert {(result.stdout, result.stderr) for result in (during, after)} == {
        ("trainwatch: replayed run: no incidents\n", "")
    }


def test_a_recording_of_the_first_release_that_has_lost_its_samples(lab):
    shutil.copytree(TESTS / "stored/0.1.0/run", lab.run_folder)
    segment(lab.run_folder / "recording/001-host", 1).unlink()
    assert "all its samples are missing" in lab.cli("replay", "run").stderr


def test_every_recording_that_the_project_keeps_is_whole():
    folders = [folder for run in TESTS.glob("**/recording") for folder in recordings_in(run.parent)]
    assert len(folders) == len(list(TESTS.glob("**/journal.jsonl"))) > 0
    assert [folder for folder in folders if lacks(folder)] == []
