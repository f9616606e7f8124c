"""A job with more processes than one look takes gets the same verdict as a small one."""

import pytest
from msgspec.structs import replace
from simulation import MAIN, STANDARD, Simulation, Source, running, waiting

from trainwatch.model.stacks import Frame

JOB = Source(
    "train.py",
    """
    def train():
        for step in range(10**6):
            pool.map(prepare, shards).backward()
    def prepare(shard):
        for row in range(10**9):
            total = features(row)
    """,
)
POOL = f"{STANDARD}/multiprocessing/pool.py"
IN_A_WORKER = [Frame(f"{STANDARD}/multiprocessing/process.py", "_bootstrap", 297), Frame(POOL, "worker", 110)]
WORKERS = range(1000, 1719)


@pytest.mark.parametrize(("last_one_works", "culprits"), [(False, [1700]), (True, [])])
def test_one_of_720_processes_is_found_stuck_unless_another_gets_further(last_one_works, culprits):
    simulation = Simulation()
    main = waiting(MAIN, "futex", JOB.at("map", "train"), Frame(POOL, "wait", 648), timed=False)
    idle = Frame(f"{STANDARD}/multiprocessing/queues.py", "get", 351)
    threads = {pid: waiting(pid, "futex", *IN_A_WORKER, idle, timed=False) for pid in WORKERS}
    threads[1700] = running(1700, *IN_A_WORKER, JOB.at("features", "prepare", row=7))
    works = JOB.at("features", "prepare")

    def scene():
        if last_one_works:
            threads[WORKERS[-1]] = running(WORKERS[-1], *IN_A_WORKER, replace(works, numbers={"row": simulation.t}))
        return [main, *threads.values()]

    simulation.passes(2, scene)
    simulation.prints("step 1 loss 0.5")
    simulation.passes(330 if last_one_works else 120, scene)
    assert [incident.culprit.pid for _, incident in simulation.opened] == culprits


def test_the_stuck_one_of_a_hundred_real_workers_is_named(lab):
    job = """
        def task(n):
            everyone.wait()
            while os.getpid() == last.value:  # here
                pass
        everyone, last = mp.Barrier(100), mp.RawValue("i")
        pool = mp.get_context("fork").Pool(100)
        last.value = max(each.pid for each in mp.active_children()); print("last", last.value)
        train(); pool.map(task, range(100), 1)
    """
    lab.watch(lab.script(job))
    incident = lab.incident()
    assert (incident["cause"], incident["culprit"]["line"]) == ("busy_loop", lab.line_marked())
    assert f"last {incident['culprit']['pid']}\n" in lab.read("out.log")
