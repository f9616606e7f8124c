"""A job with more processes than fit in one stack dump gets the same diagnosis as a small one."""

import pytest
from msgspec.structs import replace
from simulation import MAIN, STANDARD, Simulation, Source, running, waiting

from trainwatch.config.settings import PRESETS, Stall
from trainwatch.detectors.stall.dump_schedule import PROCESSES_IN_A_DUMP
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
# The last two workers are reached only by the third stack dump.
WORKERS = range(1000, 1000 + 2 * PROCESSES_IN_A_DUMP + 2)
STUCK, LAST = WORKERS[-2:]


@pytest.mark.parametrize(("last_one_works", "culprits"), [(False, [STUCK]), (True, [])])
def test_one_stuck_worker_of_many_is_blamed_unless_another_makes_progress(last_one_works, culprits):
    simulation = Simulation(settings=replace(PRESETS["default"], stall=Stall(after_s=20, new_work_s=30)))
    main = waiting(MAIN, "futex", JOB.at("map", "train"), Frame(POOL, "wait", 648), timed=False)
    idle = Frame(f"{STANDARD}/multiprocessing/queues.py", "get", 351)
    in_task = JOB.at("features", "prepare", row=7)
    threads = {pid: waiting(pid, "futex", *IN_A_WORKER, idle, timed=False) for pid in WORKERS}
    threads[STUCK] = running(STUCK, *IN_A_WORKER, in_task)

    def scene():
        if last_one_works:
            threads[LAST] = running(LAST, *IN_A_WORKER, replace(in_task, numbers={"row": simulation.t}))
        return [main, *threads.values()]

    simulation.passes(2, scene)
    simulation.prints("step 1 loss 0.5")
    simulation.passes(40, scene)
    assert [incident.culprit.pid for _, incident in simulation.opened] == culprits


@pytest.mark.slow
def test_the_stuck_one_of_a_hundred_real_workers_is_named(lab):
    job = """
        def task(n):
            everyone.wait()
            while os.getpid() == last.value:  # here
                pass
        everyone, last = mp.Barrier(100), mp.RawValue("i")
        pool = mp.get_context("fork").Pool(100)
        last.value = max(child.pid for child in mp.active_children()); print("last", last.value)
        train(); pool.map(task, range(100), 1)
    """
    lab.watch(lab.script(job))
    incident = lab.incident()
    assert (incident["cause"], incident["culprit"]["line"]) == ("busy_loop", lab.line_marked())
    assert f"last {incident['culprit']['pid']}\n" in lab.read("out.log")
