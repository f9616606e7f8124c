"""The real pynvml, on the stand-in for the driver's library, under real jobs."""

import json
import subprocess

import pytest
from days import GB, Machine, rtx_3090
from msgspec.structs import replace
from support import alarm, settings, wait_until

from trainwatch.model import records
from trainwatch.model.gpus import GpuProcess

SOON = settings("speed.baseline=1.5s", "speed.hold=1.5s", "speed.slower_by=2")
JOB = """
import gpustate
def trains(trouble=lambda state: None, pid=os.getpid()):
    for step in itertools.count(1):
        with gpustate.edit() as state:
            state.set(0, util=97, sm_clock=1410, power=300, temp=60, reasons="")
            state.process(0, pid, 9000, sm=95)
            if not going() and not os.path.exists("done"):
                trouble(state)
        print("step", step, "loss", 0.5)
        time.sleep(0.05)
"""


def own_gpu_was_read(lab):
    return any(gpu.processes for each in lab.recorded(records.GpuReadings) for gpu in each.gpus[:1])


def with_trouble(lab, nvml, trouble, state="", pid="os.getpid()"):
    lab.use_gpus(nvml, state)
    # A real job takes seconds to come to its card, so the first reading shows the card without it.
    starts_up = "while not os.path.exists('cards were read'):\n    time.sleep(0.02)\n"
    watcher = lab.watch(lab.script(f"{JOB}{starts_up}trains(lambda state: [{trouble}], {pid})"), *SOON)
    wait_until(lambda: any(each.gpus for each in lab.recorded(records.GpuReadings)))
    (lab.folder / "cards were read").touch()
    wait_until(lambda: own_gpu_was_read(lab))
    lab.let_watch_for(0.5)
    lab.say_enough()
    return watcher


ONCE = "open('done', 'w'), "


@pytest.mark.parametrize(
    ("trouble", "cause", "mention"),
    [
        (ONCE + "state.xid(0, 48)", "xid", "Xid 48"),
        ("state.set(0, ecc_uncorrected=3)", "ecc", "uncorrectable"),
        (ONCE + "state.fail(0, '*', 'UNKNOWN')", "lost", "no longer answers"),
        (ONCE + "state.block(0, 'nvmlDeviceGetPower*')", "lost", "nvmlDeviceGetPowerUsage does not return"),
        ("state.set(0, reasons='hw_slowdown hw_power_brake')", "power", "braked"),
        ("state.set(0, reasons='hw_slowdown hw_thermal', temp=91)", "thermal", "overheating"),
    ],
)
def test_a_fault_of_the_jobs_gpu(lab, nvml, trouble, cause, mention):
    with_trouble(lab, nvml, trouble, "[gpu 0]\necc_uncorrected = 2")
    incident = lab.incident()
    assert (alarm(incident), incident["confidence"]) == (f"gpu_fault.{cause}", "high")
    assert mention in incident["headline"]
    assert ("A100" in incident["culprit"]["gpu"], incident["culprit"]["gpu_uuid"][:4]) == (True, "GPU-")


@pytest.mark.parametrize(
    "trouble",
    [
        ONCE + "state.xid(1, 79), state.fail(1, '*', 'GPU_IS_LOST')",
        ONCE + "state.block(1, 'nvmlDeviceGet*')",
        ONCE + "state.xid(0, 63), state.set(0, ecc_corrected=40)",
        "state.set(0, reasons='sw_power_cap sw_thermal', sm_clock=1300)",
    ],
    ids=["another card is lost", "another card hangs", "harmless errors", "at its limits"],
)
def test_what_is_no_fault_of_the_jobs_gpu(lab, nvml, trouble):
    with_trouble(lab, nvml, trouble, "[gpu 0]\n[gpu 1]")
    lab.let_watch_for(6)
    assert lab.incidents() == []
    assert lab.recorded(records.GpuReadings)[-1].gpus[0].busy_percent == 97


def test_in_a_container_the_gpu_is_found_by_inference_and_the_verdict_says_so(lab, nvml):
    with_trouble(lab, nvml, ONCE + "state.xid(0, 48)", pid="3_999_999")
    assert (alarm(lab.incident()), lab.incident()["confidence"]) == ("gpu_fault.xid", "medium")
    assert "container" in lab.incident()["unseen"][0]


@pytest.mark.parametrize(
    ("state", "said"),
    [("block = nvmlInit*", "nvmlInit does not return"), ("fail = nvmlInit* LIB_RM_VERSION_MISMATCH", "mismatch")],
)
def test_a_broken_driver_blinds_nothing_else(lab, nvml, state, said):
    lab.use_gpus(nvml, state)
    lab.watch(lab.script("train()\nwhile going():\n    pass"))
    assert alarm(lab.incident()) == "stall.busy_loop"
    lab.wait_for(said)


def test_a_library_that_crashes_takes_only_its_own_process(lab):
    source = "int nvmlInitWithFlags(void) { __builtin_trap(); }"
    subprocess.run(
        ["gcc", "-shared", "-fPIC", "-xc", "-", "-o", lab.folder / "libnvidia-ml.so.1"],
        input=source.encode(),
        check=True,
    )
    lab.use_gpus(lab.folder)
    watcher = lab.watch(lab.script("while going():\n    train()"))
    lab.wait_for("the process that reads NVML crashed")
    lab.say_enough()
    assert watcher.wait() == 0
    assert "No incidents" in lab.read("err.log")


def test_slices_are_read_and_only_the_chosen_one_is_visible(lab, nvml):
    lab.use_gpus(nvml, "[gpu 0]\nmig = 1\n[gpu 0 mig 0]\nuuid = MIG-aa\n[gpu 0 mig 1]\nuuid = MIG-bb\nmem_total = 5000")
    lab.env["CUDA_VISIBLE_DEVICES"] = "MIG-bb"
    lab.watch(lab.script("while going():\n    train()"))
    first, second = wait_until(lambda: [each.gpus for each in lab.recorded(records.GpuReadings) if each.gpus])[-1]
    assert (first.visible, second.visible, second.total_bytes) == (False, True, 5000 << 20)
    assert (second.busy_percent, second.temperature_c) == (None, 33)


@pytest.mark.parametrize(("util", "cause"), [(100, "gpu_wait"), (0, "native_call")])
def test_a_call_that_spins_waits_for_the_gpu_only_if_the_gpu_works(lab, nvml, util, cause):
    lab.use_gpus(nvml)
    job = f"""
        import gpustate
        with gpustate.edit() as state:
            state.set(0, util={util})
            state.process(0, os.getpid(), 9000)
        def main():
            for step in itertools.count(1):
                sum(range(10**5 if step < 60 else 10**14))  # here
                print("step", step, "loss", 0.5)
                time.sleep(0.02)
        main()
    """
    lab.watch(lab.script(job))
    assert (alarm(lab.incident()), lab.incident()["culprit"]["line"]) == (f"stall.{cause}", lab.line_marked())


def doctor(lab):
    result = lab.cli("doctor", "--format", "json")
    checks = json.loads(result.stdout)["checks"]
    assert result.returncode == any(each["status"] == "problem" for each in checks)
    assert all(each["fix"] for each in checks if each["status"] == "problem")
    return checks


@pytest.mark.parametrize(
    ("state", "finding"),
    [
        ("[gpu 0]\nutil = 99\nreasons = sw_power_cap\nprocess = 3999999 9000 99", None),
        ("[gpu 0]\nreasons = hw_power_brake", "throttled for power"),
        ("[gpu 0]\necc_uncorrected = 2", "2 uncorrected memory errors"),
        ("[gpu 0]\nprocess = 3999999 9000 0", "(pid 3999999) holds 9.4 GB"),
        ("[gpu 0]\nblock = nvmlDeviceGetClockInfo", "nvmlDeviceGetClockInfo does not return"),
        ("[gpu 0]\n[gpu 1]\nfail = * GPU_IS_LOST", "GPU 1 (unnamed) does not answer"),
        ("block = nvmlInit*", "nvmlInit does not return"),
        ("fail = nvmlInit* LIB_RM_VERSION_MISMATCH", "mismatch"),
    ],
)
def test_doctor_on_gpus(lab, nvml, state, finding):
    lab.use_gpus(nvml, state)
    checks = doctor(lab)
    problems = [each["text"] for each in checks if (each["topic"], each["status"]) == ("GPUs", "problem")]
    assert [finding in each for each in problems] == [True] * bool(finding)
    assert "ok" in [each["status"] for each in checks if each["topic"] == "stacks"]


def test_doctor_gives_the_fix_for_a_low_limit(lab):
    result = lab.complete(["sh", "-c", "ulimit -Sn 256; exec trainwatch doctor"], text=True)
    assert result.returncode == 1
    assert "PROBLEM limits 256 open files ulimit -n" in " ".join(result.stdout.split())


@pytest.mark.parametrize(("comes_late", "alarms"), [("NVML", ["gpu_fault.xid"]), ("the program", [])])
def test_in_a_container_a_late_first_reading_finds_the_gpu_and_a_late_program_is_a_neighbour(comes_late, alarms):
    in_use, unused = rtx_3090(processes=(GpuProcess(3_999_999, 14 * GB),)), rtx_3090(busy_percent=0, processes=())
    machine = Machine(gpu=None if comes_late == "NVML" else lambda t: unused).run(120)
    machine.gpu = lambda t: in_use
    machine.run(20).gpu = lambda t: replace(in_use, xids=(48,))
    assert machine.run(20).alarms == alarms
