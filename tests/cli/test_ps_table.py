"""Tests the layout of the table of jobs."""

import pytest
from msgspec.structs import replace

from trainwatch.model.outputs import JobRow
from trainwatch.model.snapshot import OpenIncident
from trainwatch.report.jobs import render

SMALL = JobRow(pid=4312, script="train.py", folder="/home/ann/vision", command=[], state="watched", age_s=65, gpus=[])
SMALL = replace(SMALL, step=58, total_steps=300, remaining_s=231, step_s=0.95, loss=0.41237, figures_age_s=0.0)
LARGE = JobRow(
    pid=4194303,
    script="run_speech_recognition_seq2seq.py",
    folder="/lustre/projects/speech/users/ann/experiments/whisper-large",
    command=[],
    state="watched",
    age_s=9 * 86400,
    step=1234567,
    total_steps=5000000,
    remaining_s=27 * 86400,
    step_s=0.063,
    loss=0.0001234,
    memory_bytes=412 * 10**9,
    gpus=list(range(8)),
    open_incidents=[OpenIncident("memory_growth", "heap", "It grows"), OpenIncident("bottleneck", "overhead", "Slow")],
    figures_age_s=0.0,
)


def test_a_row_has_every_column():
    assert render([replace(SMALL, memory_bytes=664 * 10**6, gpus=[0, 1])], 100, "/home/ann") == [
        " PID  SCRIPT    FOLDER     AGE    STEP   LEFT  STEP TIME    LOSS  MEMORY  GPUS  INCIDENTS",
        "4312  train.py  ~/vision  65 s  58/300  4 min     0.95 s  0.4124  664 MB  0-1   none",
    ]


@pytest.mark.parametrize("columns", [80, 100, 120, 200])
def test_the_table_fits_the_terminal_and_loses_no_figure(columns):
    lines = render([SMALL, LARGE], columns, "/home/an")
    assert max(map(len, lines)) <= columns
    table = "\n".join(lines[: lines.index("")])
    figures = ["4194303", "run", "whisper-large", "9.0 days", "27.0 days", "63 ms", "0.0001234", "412.0 GB", "0-7"]
    assert [text for text in [*figures, "MEMORY_GROWTH", "/home/ann/vision", "58/300"] if text not in table] == []


def test_the_time_left_in_an_epoch_is_not_passed_off_as_that_of_the_run():
    lines = render([replace(SMALL, remaining_s=None, epoch_remaining_s=40)], 120, "")
    assert " 40 s* " in lines[1] and lines[-1].startswith("* in this epoch")
