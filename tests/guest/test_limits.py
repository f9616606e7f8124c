"""Limits, out-of-memory kills and Yama on a real kernel."""

import json
import signal

from support import TRAINWATCH, incident_type, wait_until

LIMIT = 400 * 2**20
LEAK = """
kept = []
def leak(step):
    kept.append(b"x" * 1_000_000)  # here
    time.sleep(0.2)
def main(work=leak):
    for step in itertools.count(1):
        work(step)
        print("step", step, "loss", 0.5)
"""


def types_of(incidents):
    return [incident_type(incident) for incident in incidents]


def test_a_leak_is_forecast_to_the_parents_limit_and_named_as_the_cause_of_the_oom_kill(lab):
    lab.limit("memory.max", LIMIT)
    assert lab.watch(lab.script(LEAK + "import numpy\nmain()")).wait() == -signal.SIGKILL
    growth, shortage, crash = lab.incidents()
    assert types_of([growth, shortage, crash]) == ["memory_growth.heap", "resource.memory", "crash.oom_kill"]
    assert growth["forecast"]["limit"] == f"the 419 MB limit of cgroup /{lab.cgroup.name}"
    assert (shortage["caused_by"], crash["caused_by"]) == ("001-memory_growth", "002-resource")
    assert f"job.py:{lab.line_marked()}" in " ".join(crash["evidence"])


def test_the_stop_leaves_time_to_save(lab):
    lab.limit("memory.max", LIMIT)
    saves = "def save(*_):\n    time.sleep(3)\n    open('saved', 'w').close()\n    sys.exit()\n"
    job = lab.script(LEAK + saves + "signal.signal(signal.SIGTERM, save)\nmain()")
    assert lab.watch(job, "--on", "resource=stop", "--set", "stop.grace=6s").wait() == 124
    assert (lab.folder / "saved").exists()
    assert "oom_kill 0" in (lab.cgroup / "memory.events").read_text()
    assert int((lab.cgroup / "memory.peak").read_text()) > 0.7 * LIMIT


def test_a_worker_that_is_killed_for_memory_while_the_job_waits(lab):
    lab.limit("memory.max", LIMIT)
    lab.watch(lab.script(LEAK + "pool = mp.Pool(1)\nmain(lambda step: pool.apply(leak, [step]))"))
    crash = wait_until(
        lambda: [incident for incident in lab.incidents() if incident["kind"] == "crash"], lab.incidents
    )[0]
    assert (crash["cause"], crash["culprit"]["role"], crash["caused_by"]) == ("oom_kill", "child", "002-resource")


def test_report_explains_an_oom_kill_of_the_whole_cgroup(lab):
    lab.limit("memory.max", LIMIT)
    lab.limit("memory.oom.group", 1)
    lab.watch(lab.script(LEAK + "main()")).wait()
    wait_until(lambda: not lab.processes())
    incidents = json.loads(lab.cli("report", "--format", "json", lab.run_folder).stdout)["incidents"]
    assert types_of(incidents) == ["memory_growth.heap", "resource.memory", "crash.oom_kill"]
    assert ("The recording stops" in incidents[-1]["headline"], incidents[-1]["caused_by"]) == (True, "002-resource")


def test_kill_9_under_a_limit_is_not_for_memory(lab):
    lab.limit("memory.max", LIMIT)
    lab.watch(lab.script("train(100)\nos.kill(os.getpid(), 9)")).wait()
    assert types_of(lab.incidents()) == ["crash.killed"]


def test_a_page_cache_that_fills_the_limit_is_no_shortage(lab):
    lab.limit("memory.max", LIMIT)
    reads = "disk = open('/dev/vda', 'rb', 0)\n"
    reads += "main(lambda step: disk.read(3_000_000) and time.sleep(0.1) if step < 300 else sys.exit())"
    assert lab.watch(lab.script(LEAK + reads), "--on", "any=stop", "--set", "mute=slowdown").wait() == 0
    assert int((lab.cgroup / "memory.peak").read_text()) > 0.98 * LIMIT
    assert lab.incidents() == []


def test_a_job_that_thrashes_is_stopped(lab):
    lab.limit("memory.max", LIMIT)
    lab.limit("io.max", "254:0 rbps=4000000")
    thrashes = f"""
def used():
    return int(next(line for line in open("{lab.cgroup}/memory.stat") if line.startswith("anon ")).split()[1])
import mmap
ballast = b"x" * ({LIMIT} - used() - 30_000_000)
data = mmap.mmap(os.open("/dev/vda", os.O_RDONLY), 60_000_000, access=mmap.ACCESS_READ)
main(lambda step: [data[random.randrange(len(data))] for _ in range(20)])
"""
    assert lab.watch(lab.script(LEAK + thrashes), "--on", "resource=stop").wait(200) == 124
    assert "thrashing" in lab.incidents()[-1]["headline"]


def test_threads_are_forecast_to_the_groups_limit(lab):
    lab.limit("pids.max", 300)
    starts = (
        "main(lambda step: threading.Thread(target=time.sleep, args=[999], daemon=True).start() or time.sleep(0.2))"
    )
    lab.watch(lab.script(LEAK + starts))
    assert (lab.incident()["cause"], lab.incident()["forecast"]["limit"]) == ("threads", "the cgroup's pids.max")


HANG = """
def spin():
    while True:  # here
        pass
train(20)
worker = mp.Process(target=spin)
worker.start()
worker.join()
"""


def test_under_yama_the_probe_gives_the_line_of_a_worker_below_a_shell(lab):
    lab.watch(["sh", "-c", '"$@"; true', "sh", *lab.script(HANG)])
    assert lab.incident()["culprit"]["line"] in (lab.line_marked(), lab.line_marked() + 1)


def test_under_yama_attach_says_what_it_lacks_and_the_fix(lab):
    job = lab.start(lab.script(HANG))
    lab.wait_for("step 20", "out.log")
    lab.start([*TRAINWATCH, "attach", "--out", str(lab.run_folder), str(job.pid)])
    lab.wait_for("no Python stacks (permission denied)")
    assert "sudo" in lab.read("err.log")
