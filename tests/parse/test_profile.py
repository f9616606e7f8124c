"""Profiles whose stacks were cut short, and the files that two runs are compared by."""

from pathlib import Path

import pytest

from trainwatch.parse.profile import hotspots_in
from trainwatch.sensors import imports

LIBRARY = "/env/lib/python3.12"
MAIN = "<module> (train.py:30);main (train.py:20)"
DUMPS = f"dumps ({LIBRARY}/json/__init__.py:231)"
ENCODE = f"encode ({LIBRARY}/json/encoder.py:200);iterencode ({LIBRARY}/json/encoder.py:258)"


def shares(*lines):
    hotspots = hotspots_in("\n".join(lines), "/job")
    return {(hotspot.place.name, hotspot.place.line, hotspot.in_main_thread): hotspot.share for hotspot in hotspots}


@pytest.mark.parametrize("whole", [f"{DUMPS};{ENCODE}", DUMPS], ids=["the same function", "the same package"])
def test_the_time_of_a_cut_stack_goes_to_the_users_line_that_calls_it(whole):
    found = shares(f"{MAIN} 20", f"{MAIN};save (train.py:9);{whole} 10", f"{ENCODE} 70")
    assert found == {("save", 9, True): 0.8, ("main", 20, True): 0.2}


def test_it_is_shared_among_several_callers():
    found = shares(f"{MAIN};save (train.py:9);{DUMPS} 30", f"{MAIN};log (train.py:4);{DUMPS} 10", f"{DUMPS} 60")
    assert found == {("save", 9, True): 0.75, ("log", 4, True): 0.25}


def test_a_cut_stack_of_another_thread_is_not_the_loops():
    thread = f"_bootstrap ({LIBRARY}/threading.py:1030);upload (train.py:5)"
    found = shares(f"{MAIN} 100", f"{thread} 40", "upload (train.py:5) 60")
    assert found == {("main", 20, True): 1.0, ("upload", 5, False): 1.0}


def test_a_cut_stack_with_no_known_caller_is_nobodys():
    assert shares(f"{MAIN} 30", f"{ENCODE} 70") == {("main", 20, True): 0.3}


def test_a_job_that_is_all_an_installed_package_has_its_place_there():
    stack = f"_run_module_as_main (<frozen runpy>:198);fit ({LIBRARY}/site-packages/trainer/loop.py:7);{DUMPS}"
    assert shares(f"{stack} 100") == {("fit", 7, True): 1.0}


@pytest.mark.parametrize("arguments", [["project/train.py"], ["-m", "project.train"]])
def test_the_files_that_a_command_imports_are_found_and_no_others(tmp_path, arguments):
    used = {
        "project/train.py": "import os, prep as p\nfrom project.models import (\n    net,  # the model\n    heads,\n)",
        "prep.py": "def prepare():\n    from shared import *\n",
        "project/models/__init__.py": "",
        "project/models/net.py": "from . import layers; from ..losses import focal",
        "project/models/heads.py": "import prep",
        "project/models/layers.py": "",
        "project/losses.py": "",
        "elsewhere/shared.py": "",
        "config.yaml": "import unused",
    }
    for name, text in (used | {"unused.py": "", "project/models/old.py": ""}).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    command = ["python", *arguments, "--config=config.yaml"]
    found = imports.digests(str(tmp_path), command, [f"{tmp_path}/elsewhere"], lambda path: Path(path).read_text())
    assert set(found) == {f"{tmp_path}/{name}" for name in used}
