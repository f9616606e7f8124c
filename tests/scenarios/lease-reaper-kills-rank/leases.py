"""Device leases on a shared machine. Run as a script, it frees the first one that expires."""
import os
import signal
import time
from pathlib import Path

FOLDER = Path("leases")
TERM_SECONDS = 11


def take(device):
    FOLDER.mkdir(exist_ok=True)
    (FOLDER / f"device{device}").write_text(str(os.getpid()))


def renew(device):
    (FOLDER / f"device{device}").touch()


def sweep():
    for _ in range(120):
        time.sleep(0.5)
        for lease in FOLDER.glob("device*"):
            if time.time() - lease.stat().st_mtime > TERM_SECONDS:
                os.kill(int(lease.read_text()), signal.SIGKILL)
                lease.unlink()
                return


if __name__ == "__main__":
    sweep()
