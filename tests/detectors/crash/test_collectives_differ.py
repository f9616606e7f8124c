"""gloo and torch's debug mode notice ranks that are out of order, and end the job with an error."""

import pytest

from trainwatch.config.settings import Settings
from trainwatch.watch.scan import LogFile, scan

TRAINS = "".join(f"step {step} loss 0.5\n" for step in range(20))
ABORT = "terminate called after throwing an instance of '{}'\n  what():  {}\nAborted (core dumped)\n"
TRACEBACK = (
    'Traceback (most recent call last):\n  File "train.py", line 9, in <module>\n    reduce()\nRuntimeError: {}\n'
)
SIZES_DIFFER = "[enforce fail at gloo/transport/tcp/pair.cc:456] op.preamble.length <= op.nbytes. 8 vs 4"


def incident_for(tmp_path, ending):
    (tmp_path / "job.log").write_text(TRAINS + ending)
    (incident,) = scan([LogFile(str(tmp_path / "job.log"))], Settings(), lambda _: None).incidents
    return incident


@pytest.mark.parametrize(
    "ending",
    [
        ABORT.format("gloo::EnforceNotMet", SIZES_DIFFER),
        TRACEBACK.format(SIZES_DIFFER),
        TRACEBACK.format("Detected mismatch between collectives on ranks. Rank 0 is running collective: BARRIER"),
    ],
)
def test_the_advice_is_about_the_order_of_collectives(tmp_path, ending):
    incident = incident_for(tmp_path, ending)
    assert "same collectives in the same order" in incident.advice[0]
    assert any("need not be the one that went wrong" in line for line in incident.evidence)


def test_another_abort_is_not_about_collectives(tmp_path):
    incident = incident_for(tmp_path, ABORT.format("std::out_of_range", "vector::_M_range_check"))
    assert "collectives" not in " ".join([*incident.advice, *incident.evidence])
