"""Small jobs for the tests of finding them."""

import importlib.util
import json
import sys
from pathlib import Path

from support import FAST, PRELUDE, TRAINWATCH, settings, wait_until

# This maps torch's library as its import does, at a hundredth of the cost.
_LIBRARY = Path(importlib.util.find_spec("torch").origin).parent / "lib/libtorch_cpu.so"
LOADS_TORCH = f"""
import mmap
library = mmap.mmap(os.open({str(_LIBRARY)!r}, os.O_RDONLY), 0, prot=mmap.PROT_READ)
"""
WAITS = """
open(f"ready-{os.getpid()}", "w").close()
wait_to_be_watched()
"""
TRAINS = """
open(f"ready-{os.getpid()}", "w").close()
for step in itertools.count(1):
    print(f"step {step}/100000 loss", "nan" if os.path.exists("spoil") else 0.5, flush=True)
    time.sleep(0.05)
    if not going():
        sys.exit(int(open("enough").read() or 0))
"""


def write(lab, name, source):
    path = lab.folder / name
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(PRELUDE + source)
    return path


def ready_pids(lab, count):
    def pids():
        found = sorted(int(path.name.removeprefix("ready-")) for path in lab.folder.rglob("ready-*"))
        return len(found) >= count and found

    return wait_until(pids, lambda: f"{count} processes. {lab.read('err.log')[-2000:]}")


def start_unwatched(lab, name, *arguments, source=LOADS_TORCH + WAITS, **options):
    """Starts the script in its own folder, and returns once it has loaded all."""
    path = write(lab, name, source)
    job = lab.start([sys.executable, path.name, *arguments], cwd=path.parent, **options)
    wait_until((path.parent / f"ready-{job.pid}").exists, lambda: lab.read("err.log"))
    return job


def start_watched(lab, name, *flags, source=TRAINS, arguments=()):
    """Returns at once. The job has a log of its own, since two watchers would each read the other's steps."""
    path = write(lab, name, source)
    # On a loaded machine, a short limit would report a stall.
    options = [*FAST, *settings("stall.after=10min", "stall.new_work=10min", "stall.no_end=10min"), *flags]
    with open(path.with_name("log-" + str(len(list(path.parent.glob("log-*"))))), "wb") as log:
        command = [*TRAINWATCH, "run", *map(str, options), "--", sys.executable, path.name, *arguments]
        return lab.start(command, cwd=path.parent, stdout=log)


def end(folder, status=0):
    (folder / "draft").write_text(str(status))
    (folder / "draft").rename(folder / "enough")


def listed(cli):
    done = cli("ps", "--format", "json")
    assert (done.returncode, done.stderr) == (0, "")
    return json.loads(done.stdout)["jobs"]


def stepping(cli, count):
    """Waits until that many jobs show a step time, and returns all rows."""

    def rows():
        jobs = listed(cli)
        return sum(job["step_s"] is not None for job in jobs) == count and jobs

    return wait_until(rows, lambda: listed(cli))
