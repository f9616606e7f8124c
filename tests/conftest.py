import contextlib
import gc
import signal
import subprocess

import pytest

pytest.register_assert_rewrite("support")

from servers import Mailbox, Webhook  # noqa: E402
from support import STANDIN, Lab  # noqa: E402


def pytest_collection_modifyitems(items):
    for item in items:
        if "lab" in item.fixturenames:
            item.add_marker("job")
    # Otherwise the garbage collector goes through all that was imported and collected, again and again.
    gc.freeze()


@pytest.fixture(scope="session", autouse=True)
def hangup_is_not_ignored():
    """Under nohup every job would inherit that. A handler is not inherited."""
    if signal.getsignal(signal.SIGHUP) is signal.SIG_IGN:
        signal.signal(signal.SIGHUP, lambda *_: None)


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


@pytest.fixture
def webhook():
    with contextlib.closing(Webhook()) as server:
        yield server


@pytest.fixture
def mailbox():
    with contextlib.closing(Mailbox()) as server:
        yield server
