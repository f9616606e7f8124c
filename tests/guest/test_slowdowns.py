"""Slowdowns that only a real limit gives. Their recordings are kept in tests/kernel-recordings."""

from support import wait_until

from trainwatch.model import records

LOOP = """
import mmap
disk = os.open("/dev/vda", os.O_RDONLY)
def main(work):
    for step in itertools.count(1):
        work(step)
        print("step", step, "loss", 0.5)
"""


def cause_after(lab, job, *limits):
    """Lets the job reach its baseline, sets the cgroup limits, and returns the incident's kind and cause."""
    lab.watch(
        lab.script(LOOP + job), "--set", "speed.baseline=12s", "--set", "speed.hold=12s", "--set", "speed.slower_by=0.6"
    )
    wait_until(
        lambda: any(profile.hotspots for profile in lab.recorded(records.Profile)), "a profile of the healthy job"
    )
    lab.let_watch_for(12)
    for name, value in limits:
        lab.limit(name, value)
    incident, ticks = lab.incident(), len(lab.recorded(records.Tick))
    wait_until(lambda: len(lab.recorded(records.Tick)) > ticks + 4, "the rest of the recording")
    return incident["kind"], incident["cause"]


def test_cpu_quota(lab):
    job = """
def compute(step):
    until = time.thread_time() + 0.2
    while time.thread_time() < until:
        sum(range(1000))
main(compute)
"""
    lab.limit("cpu.max", "200000 100000")
    assert cause_after(lab, job, ("cpu.max", "45000 100000")) == ("slowdown", "cpu_quota")


def test_io_wait(lab):
    job = """
direct, block = os.open("/dev/vda", os.O_RDONLY | os.O_DIRECT), mmap.mmap(-1, 1 << 20)
def read(step):
    os.preadv(direct, [block], step % 1000 << 20)
    time.sleep(0.1)
main(read)
"""
    assert cause_after(lab, job, ("io.max", "254:0 rbps=2000000")) == ("slowdown", "io_wait")


def test_memory_pressure(lab):
    job = """
def read(step):
    os.pread(disk, 2 << 20, step % 100 << 21)
    time.sleep(0.1)
for step in range(100):
    os.pread(disk, 2 << 20, step << 21)
main(read)
"""
    # The disk's limit alone would change nothing: the data is in the page cache until the memory is cut.
    limits = ("io.max", "254:0 rbps=5000000"), ("memory.max", 120 << 20)
    assert cause_after(lab, job, *limits) == ("slowdown", "memory_pressure")
