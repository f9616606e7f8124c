import subprocess

import pytest

pytest.register_assert_rewrite("support")

from support import STANDIN, Lab  # noqa: E402


@pytest.fixture
def lab(tmp_path):
    lab = Lab(tmp_path)
    yield lab
    lab.close()


@pytest.fixture(scope="session")
def nvml(tmp_path_factory):
    folder = tmp_path_factory.mktemp("nvml")
    subprocess.run([STANDIN / "build", folder], check=True, stdout=subprocess.DEVNULL)
    return folder
