"""A report lists the packages that the job has loaded, from the job's own environment."""

import json
import sys
from importlib.metadata import version

import pytest
from support import DEADLINE_S, other_pythons, wait_until

from trainwatch.model import records
from trainwatch.sensors.distributions import Sites


def install(site, distribution, files, top_level=None, source=None):
    """Leaves what pip does. `distribution` reads like "scikit_learn-1.9"."""
    metadata = site / f"{distribution}.dist-info"
    metadata.mkdir(parents=True)
    (metadata / "RECORD").write_text("".join(f"{file},sha256=x,0\n" for file in files))
    if top_level:
        (metadata / "top_level.txt").write_text(f"{top_level}\n")
    if source:
        origin = {"dir_info": {"editable": True}, "url": source.as_uri()}
        (metadata / "direct_url.json").write_text(json.dumps(origin))
    for file in files:
        write(site / file)


def write(path):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.touch()


@pytest.fixture
def site(tmp_path):
    site = tmp_path / "env/site-packages"
    install(site, "stable_baselines3-2.9.2", ["stable_baselines3/__init__.py"])
    install(site, "tensorflow_cpu-2.22.1", ["tensorflow/__init__.py"], top_level="tensorflow")
    install(site, "Acme_Reader-0.3+cu1", ["acmeio.py"])
    install(site, "protobuf-7.0", ["google/protobuf/__init__.py"])
    install(site, "google_auth-2.0", ["google/auth/__init__.py"], top_level="google")
    install(site, "jax-0.10.2", ["jax/__init__.py"])
    install(site, "datasets-5.2.0", ["datasets/__init__.py"])
    return site


@pytest.mark.parametrize(
    ("module", "owner"),
    [
        ("stable_baselines3", ("stable-baselines3", "2.9.2")),
        ("tensorflow", ("tensorflow-cpu", "2.22.1")),
        ("acmeio", ("acme-reader", "0.3+cu1")),
        ("google.protobuf", ("protobuf", "7.0")),
        ("google.auth", ("google-auth", "2.0")),
        ("google", None),
        ("missing", None),
    ],
)
def test_a_module_is_traced_to_its_distribution(site, module, owner):
    assert Sites("", "/").owner_of_module(module, [str(site)]) == owner


def test_the_first_folder_that_has_the_module_decides(site, tmp_path):
    write(tmp_path / "project/datasets.py")
    install(tmp_path / "user/site-packages", "jax-0.4.1", ["jax/__init__.py"])
    search_path = ["", str(tmp_path / "user/site-packages"), str(site)]
    sites = Sites("", str(tmp_path / "project"))
    assert [sites.owner_of_module(name, search_path) for name in ("datasets", "jax")] == [None, ("jax", "0.4.1")]


def test_a_package_that_is_installed_from_its_source_tree_is_found(site, tmp_path):
    write(tmp_path / "my fork/src/trl/__init__.py")
    install(site, "trl-1.21.0.dev0", [], source=tmp_path / "my fork")
    write(tmp_path / "old/fairseq/__init__.py")
    write(tmp_path / "old/fairseq.egg-info/PKG-INFO")
    (tmp_path / "old/fairseq.egg-info/PKG-INFO").write_text("Name: fairseq\nVersion: 0.12.2\n")
    write(tmp_path / "project/trl.py")
    sites = Sites("", "/")
    assert sites.owner_of_module("trl", [str(site), str(tmp_path / "my fork/src")]) == ("trl", "1.21.0.dev0")
    assert sites.owner_of_module("trl", [str(site)]) == ("trl", "1.21.0.dev0")
    assert sites.owner_of_module("trl", [str(tmp_path / "project"), str(site)]) is None
    assert sites.owner_of_module("fairseq", [str(tmp_path / "old")]) == ("fairseq", "0.12.2")


@pytest.mark.parametrize("python", [sys.executable, *other_pythons()])
def test_what_the_job_imports_is_listed_even_if_it_is_killed(lab, site, python):
    write(lab.folder / "datasets.py")
    _, script = lab.script(f"""
        import importlib.util
        sys.path.append({str(site)!r})
        assert importlib.util.find_spec("jax")
        import datasets, tensorflow, stable_baselines3
        subprocess.check_call([sys.executable, "-c", "import sys; sys.path.append({str(site)!r}); import acmeio"])
        os.kill(os.getpid(), signal.SIGKILL)
    """)
    lab.watch([python, script]).wait(DEADLINE_S)
    listed = {"acme-reader": "0.3+cu1", "stable-baselines3": "2.9.2", "tensorflow-cpu": "2.22.1"}
    assert lab.incident()["job"]["packages"] == listed
    report = lab.cli("report", "run").stdout
    assert "  stable-baselines3 2.9.2, tensorflow-cpu 2.22.1, acme-reader 0.3+cu1\n" in report


def test_a_job_that_imports_no_package_has_none(lab):
    lab.watch(lab.script("wait_to_be_watched()"))
    wait_until(lambda: any(context.packages for context in lab.recorded(records.Context)), "the installed packages")
    lab.say_enough()
    lab.wait_for("the job exited")
    assert "Packages" not in lab.cli("report", "run").stdout


def test_without_the_probe_only_compiled_packages_are_listed_and_the_report_says_so(lab):
    job = lab.start(lab.script("import numpy, tqdm\nprint('ready', flush=True)\nwait_to_be_watched()"))
    lab.wait_for("ready", "out.log")
    watcher = lab.attach(job.pid)
    wait_until(lambda: lab.recorded(records.LoadedPackages), "the packages")
    lab.say_enough()
    watcher.wait(DEADLINE_S)
    assert f"  numpy {version('numpy')} (only those with compiled code" in lab.cli("report", "run").stdout
