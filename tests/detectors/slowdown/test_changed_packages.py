"""Only a package that both runs list, in different versions, is a change."""

import pytest

from trainwatch.config.settings import Settings
from trainwatch.detectors.slowdown.earlier_runs import what_changed
from trainwatch.history.history import History
from trainwatch.model import records
from trainwatch.model.step_stats import RunSummary

INSTALLED = {"torch": "2.13", "jax": "0.10", "pytorch_lightning": "2.6"}
LOADED = {"torch": "2.13", "pytorch-lightning": "2.6", "pillow": "13.0"}


def said(earlier, loaded):
    history = History(records.Started("run", 1, ["python"], {}), Settings())
    history.feed(records.Context(packages=INSTALLED))
    history.feed(loaded)
    return what_changed(history, RunSummary(unix_time=0, versions=earlier), None)


@pytest.mark.parametrize(
    ("earlier", "start", "end"),
    [
        (INSTALLED, "Unchanged", ": the command, pytorch-lightning, torch."),
        (INSTALLED | {"jax": "0.4"}, "Unchanged", ": the command, pytorch-lightning, torch."),
        (INSTALLED | {"pytorch_lightning": "2.5"}, "Changed", ": pytorch-lightning went from 2.5 to 2.6."),
        (LOADED | {"pillow": "12.0"}, "Changed", ": pillow went from 12.0 to 13.0."),
    ],
)
def test_what_the_job_loaded_is_compared_with_the_list_of_any_release(earlier, start, end):
    line = said(earlier, records.LoadedPackages(LOADED, has_imports=True))
    assert (line.startswith(start), line.endswith(end)) == (True, True), line


def test_without_the_probe_an_upgrade_of_a_package_in_pure_python_is_still_named():
    line = said(LOADED | {"pytorch-lightning": "2.5"}, records.LoadedPackages({"torch": "2.13"}))
    assert line.endswith(": pytorch-lightning went from 2.5 to 2.6.")
