"""Tests which files `-o` may overwrite."""

import pytest

from trainwatch.cli.overwriting import check_output
from trainwatch.model.errors import TrainwatchError

# These are the beginnings of reports as release 0.1.0 wrote them.
RELEASED_REPORTS = [
    "STALL  DataLoader worker 0 (pid 2810) has been in one loop for 5.2 s\n",
    "## MEMORY_GROWTH: The main process grows\n",
    "- GPU_FAULT: GPU 0 has been braked\n",
    "No incidents in run.\n",
    "## No incidents.\n",
    "No incident could be read.\n",
    '<!DOCTYPE html>\n<html lang="en">\n<head>\n<title>trainwatch: It hangs</title>\n',
    '{\n  "incidents": []\n}\n',
    '{\n  "format": 1,\n  "kind": "stall"',
    '{\n  "progress": {\n    "step": 5',
]


@pytest.mark.parametrize("text", RELEASED_REPORTS)
def test_a_report_of_an_earlier_release_may_be_overwritten(tmp_path, text):
    (tmp_path / "old").write_text(text)
    check_output(tmp_path / "old")


@pytest.mark.parametrize("text", ["import torch\n", "## Notes\n", '{\n  "lr": 0.1\n}', "<!DOCTYPE html><title>Mine"])
def test_any_other_file_is_refused(tmp_path, text):
    (tmp_path / "mine").write_text(text)
    with pytest.raises(TrainwatchError, match="not a trainwatch report"):
        check_output(tmp_path / "mine")
